"""A prediction for each time in a recording, as in the DSDA paper's Figure 10."""

from gaitbench.inference.predictor import Prediction, Predictor
from gaitbench.radar.grid import Floats
from gaitbench.training.classifier import ClipScores

POOLING_RADIUS = 2
"""Each prediction averages its clip and this many clips on either side."""


def predict_timeline(predictor: Predictor, spectrogram_db: Floats) -> list[tuple[float, Prediction]]:
    """Return the centre of each clip of `spectrogram_db` [frames, velocity bins] in seconds, and its prediction."""
    classifier = predictor.bundle.classifier
    clip_spec, clip_scores = classifier.clip_spec, classifier.score_clips([spectrogram_db])
    times_s = clip_spec.get_start_frames(len(spectrogram_db)) / clip_spec.frame_rate_hz + clip_spec.clip_s / 2
    timeline = []
    for index, time_s in enumerate(times_s.tolist()):
        window = slice(max(0, index - POOLING_RADIUS), index + POOLING_RADIUS + 1)
        timeline.append((time_s, predictor.predict(ClipScores(*(scores[window] for scores in clip_scores)))))
    return timeline
