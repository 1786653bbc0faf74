#!/bin/sh
# The tables, the figures and the archive of a gait identification paper. docs/experiments.md explains each step.
# It writes to ./paper, and uses simulated walks unless DATA names your own:
#
#   DATA=my-walks TARGETS=20 HOLD_OUT=coat=yes LIMIT="--budget 15m" sh paper.sh
set -eu

MODEL=${MODEL:-$(dirname "$0")/metric_model.py:MetricModel}
BASELINES=${BASELINES:-gaitnet,pca-svm}
TARGETS=${TARGETS:-6}           # The other people in DATA are the strangers of `evaluate`.
HOLD_OUT=${HOLD_OUT:-day=day3}
CLIPS=${CLIPS:-1s,2s,3s}
TRAIN_RECORDINGS=${TRAIN_RECORDINGS:-1,2,4}
LIMIT=${LIMIT:---trials 3}      # For each search command.
OUTPUT=${OUTPUT:-paper}
WORKSPACE=$OUTPUT/workspace

mkdir -p "$OUTPUT"
if [ -z "${DATA:-}" ]; then
    DATA=$OUTPUT/simulated-walks
    [ -d "$DATA" ] || gaitbench data simulate "$DATA" --people 10 --days 3 --walks 2 --duration 5s
fi

search() {
    # shellcheck disable=SC2086  # LIMIT has several words.
    gaitbench search --data "$DATA" --targets "$TARGETS" --workspace "$WORKSPACE" $LIMIT "$@"
}

# The main table, and what the model owes to each setting.
search --models "$MODEL,$BASELINES"
gaitbench leaderboard --workspace "$WORKSPACE" --format latex > "$OUTPUT/main.tex"
gaitbench ablate --model "$MODEL" --trust-code --workspace "$WORKSPACE" --format latex > "$OUTPUT/ablation.tex"

# The first row on the recordings that it was not trained on: CMC, ROC, noise and observation time.
gaitbench evaluate "$WORKSPACE" --data "$DATA" --snr-db 20,10,0,-10 --trust-code \
    --figures "$OUTPUT/figures/evaluation" --format latex > "$OUTPUT/evaluation.tex"

# A condition that training does not see.
search --models "$MODEL,$BASELINES" --hold-out "$HOLD_OUT"
gaitbench leaderboard --by "${HOLD_OUT%%=*}" --workspace "$WORKSPACE" --format latex > "$OUTPUT/conditions.tex"

# The sweeps.
search --models "$MODEL" --clip "$CLIPS"
search --models "$MODEL" --train-recordings "$TRAIN_RECORDINGS"
gaitbench sweeps --workspace "$WORKSPACE" --format latex > "$OUTPUT/sweeps.tex"

# The figures, and the archive to publish.
gaitbench report --workspace "$WORKSPACE" --figures "$OUTPUT/figures" --format pdf
gaitbench pack --workspace "$WORKSPACE" --output "$OUTPUT/archive.zip"
