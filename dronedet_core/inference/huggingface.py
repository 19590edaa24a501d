"""Read a folder saved by transformers' `RTDetrForObjectDetection`, without that library."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from torch import Tensor

from dronedet_core.data.dataset import Category
from dronedet_core.data.json_file import read_json
from dronedet_core.errors import InputError
from dronedet_core.inference.renaming import renamed
from dronedet_core.models.config import ModelConfig


class _Backbone(BaseModel):
    layer_type: Literal["basic"]  # ResNet-18-vd and ResNet-34-vd
    depths: list[int]
    embedding_size: int = 64
    hidden_act: Literal["relu"] = "relu"
    downsample_in_first_stage: Literal[False] = False


class _Config(BaseModel):
    """The settings that we read, then those that would change results without changing a shape."""

    model_type: Literal["rt_detr"]
    backbone_config: _Backbone
    id2label: dict[int, str] = {0: "LABEL_0", 1: "LABEL_1"}  # transformers omits its default
    d_model: int = 256
    encoder_ffn_dim: int = 1024
    decoder_ffn_dim: int = 1024
    decoder_layers: int = 6
    decoder_n_points: int = 4
    num_queries: int = 300
    encoder_attention_heads: Literal[8] = 8
    decoder_attention_heads: Literal[8] = 8
    activation_function: Literal["silu"] = "silu"
    encoder_activation_function: Literal["gelu"] = "gelu"
    decoder_activation_function: Literal["relu"] = "relu"
    positional_encoding_temperature: Literal[10000] = 10000
    normalize_before: Literal[False] = False


_RENAMES = [
    (r"^model\.", ""),
    (r"^backbone\.model\.embedder\.embedder", "backbone.stem"),
    (r"^backbone\.model\.encoder\.stages\.(\d)\.layers", r"backbone.stages.\1"),
    (r"\.layer\.", ".body."),
    (r"shortcut\.1\.", "shortcut."),
    (r"\.convolution\.", ".conv."),
    (r"\.normalization\.", ".norm."),
    (r"(_input_proj\.\d)\.0\.", r"\1.conv."),
    (r"(_input_proj\.\d)\.1\.", r"\1.norm."),
    (r"^encoder_input_proj", "neck.levels"),
    (r"^decoder_input_proj", "encoder.output.levels"),
    (r"^encoder\.(encoder|aifi)\.0\.layers\.0", "encoder.aifi"),
    (r"aifi\.self_attn", "aifi.attention"),
    (r"^encoder\.lateral_convs", "encoder.paths.lateral"),
    (r"^encoder\.downsample_convs", "encoder.paths.downsample"),
    (r"^encoder\.fpn_blocks", "encoder.paths.top_down"),
    (r"^encoder\.pan_blocks", "encoder.paths.bottom_up"),
    (r"bottlenecks\.(\d)\.conv1", r"blocks.\1.wide"),
    (r"bottlenecks\.(\d)\.conv2", r"blocks.\1.point"),
    (r"\.conv1\.", ".enter."),
    (r"\.conv2\.", ".bypass."),
    (r"\.conv3\.", ".merge."),
    (r"^enc_output", "queries.embed"),
    (r"^enc_score_head", "queries.classify"),
    (r"^enc_bbox_head", "queries.locate"),
    (r"^decoder\.query_pos_head", "queries.place"),
    (r"^(?:decoder\.)?class_embed\.(\d+)", r"decoder.layers.\1.classify"),
    (r"^(?:decoder\.)?bbox_embed\.(\d+)", r"decoder.layers.\1.locate"),
    (r"\.self_attn", ".self_attention"),
    (r"\.encoder_attn", ".cross_attention"),
    (r"\.final_layer_norm", ".feed_forward_norm"),
    (r"_layer_norm", "_norm"),
    (r"(\.mlp)?\.fc1", ".feed_forward.layers.0"),
    (r"(\.mlp)?\.fc2", ".feed_forward.layers.1"),
    (r"\.q_proj", ".query"),
    (r"\.k_proj", ".key"),
    (r"\.(v|value)_proj", ".value"),
    (r"\.(o|out|output)_proj", ".output"),
    (r"\.sampling_offsets", ".sampler.offsets"),
    (r"\.attention_weights", ".sampler.weights"),
]


def convert_rt_detr(
    path: Path, weights: dict[str, Tensor]
) -> tuple[ModelConfig, tuple[Category, ...], dict[str, Tensor]]:
    """The config and classes from the config.json beside `path`, and `weights` under our names."""
    config_path = path.with_name("config.json")
    if not config_path.is_file():
        raise InputError(
            f"{path} is neither a dronedet checkpoint nor a Hugging Face RT-DETR with its "
            "config.json beside it."
        )
    theirs = read_json(config_path, _Config, "the config of an RT-DETR-R18 or -R34")
    config = ModelConfig().changed(
        {
            "width": theirs.d_model,
            "backbone.width": theirs.backbone_config.embedding_size,
            "backbone.blocks": theirs.backbone_config.depths,
            "encoder.hidden": theirs.encoder_ffn_dim,
            "queries.count": theirs.num_queries,
            "decoder.layers": theirs.decoder_layers,
            "decoder.hidden": theirs.decoder_ffn_dim,
            "decoder.points": theirs.decoder_n_points,
        }
    )
    classes = tuple(Category(id=id, name=name) for id, name in sorted(theirs.id2label.items()))
    # The denoising embedding belongs to training, which makes its own.
    ours = {renamed(key, _RENAMES): v for key, v in weights.items() if "denoising" not in key}
    return config, classes, ours
