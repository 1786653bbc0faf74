"""Exports a bundle as one ONNX file, which includes the preprocessing."""

import copy
import logging
import warnings
from dataclasses import replace

import torch
from torch import Tensor, nn

from gaitbench.errors import UserError
from gaitbench.training.bundle import METADATA_FILE, Bundle
from gaitbench.training.classifier import Classifier


class _ExportedModel(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.network = copy.deepcopy(classifier.network).cpu().to(memory_format=torch.contiguous_format)
        self.classifier = replace(classifier, network=self.network)

    def forward(self, clips_db: Tensor) -> tuple[Tensor, Tensor]:
        """Map `clips_db` [batch, frames, velocity bins] to probabilities and similarities, both [batch, people]."""
        clips = self.classifier.preprocessing.transform_clips(clips_db)
        logits, embeddings = self.classifier.forward_with_embeddings(clips)
        log_probabilities, similarities = self.classifier.compute_scores(logits, embeddings)
        return log_probabilities.exp(), similarities


def export_onnx(bundle: Bundle) -> bytes:
    """Return the content of the ONNX file for `bundle`."""
    example = torch.zeros(2, bundle.classifier.clip_spec.frame_count, len(bundle.metadata.grid.velocity_mps))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                _ExportedModel(bundle.classifier).eval(),
                (example,),
                input_names=["clips_db"],
                output_names=["probabilities", "similarities"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"The model cannot be exported to ONNX: {str(error.__cause__ or error)[:500]}") from error
    assert program
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold stack traces, with the exporting user's paths.
    model.metadata_props.add(key=METADATA_FILE, value=bundle.serialize()[METADATA_FILE].decode())
    return bytes(model.SerializeToString())
