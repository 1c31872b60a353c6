"""Other people's names for the networks' layers and weights, to ours and back."""

from __future__ import annotations

import re
from collections.abc import Iterable

from shmfast.networks.architecture import DENSE_LAYERS

# Pairs of their text and ours, in a name that has "^" before it and "." after it.
Naming = tuple[tuple[str, str], ...]

OURS: Naming = ()
_NORMS = ((".norm1.", ".attention_norm."), (".norm2.", ".mlp_norm."))
PUBLISHED: Naming = (
    ("^shallow_feature.0.", "^stem.conv."),
    ("^shallow_feature.1.", "^stem.norm."),
    ("^out_layer.0.", "^head.norm."),
    ("^out_layer.2.", "^head.conv."),
    ("^layers.", "^blocks."),
    (".skip_scale1.", ".global_skip."),
    (".skip_scale2.", ".local_skip."),
    (".MSDF.", ".transformer."),
    (".patch_embed.proj.", ".patch_in."),
    (".PatchUnEmbed.proj.", ".patch_out."),
    (".stages.0.blocks.", ".layers."),
    (".pos_embed.", ".position."),
    *_NORMS,
    (".attn.qkv.", ".qkv."),
    (".attn.proj.", ".projection."),
    (".mlp.fc1.", ".mlp_in."),
    (".mlp.fc2.", ".mlp_out."),
    (".FM.complex_weight", ".FM.w"),
    (".FM.", ".spectral."),
    (".GM.", ".gate."),
    *((f".ca.Dense.Dense.net.{n}.0.", f".dense.{n}.norm.") for n in range(DENSE_LAYERS)),
    *((f".ca.Dense.Dense.net.{n}.2.", f".dense.{n}.conv.") for n in range(DENSE_LAYERS)),
    (".ca.Dense.final_conv.", ".fuse."),
    (".ca.cab.attention.1.", ".squeeze."),
    (".ca.cab.attention.3.", ".excite."),
)
# A HAT built from two torch.nn.TransformerEncoder.
PYTORCH: Naming = (
    ("_encoder.layers.", "_encoder."),
    *_NORMS,
    (".self_attn.in_proj_", ".qkv."),
    (".self_attn.out_proj.", ".projection."),
    (".linear1.", ".mlp_in."),
    (".linear2.", ".mlp_out."),
)

# What DataParallel and torch.compile add.
_WRAPPING = re.compile(r"^(module\.|_orig_mod\.)+|\._orig_mod\b")


def naming_of(names: Iterable[str]) -> Naming:
    """Whose names those of a state dict are."""
    text = " ".join(map(our_name, names))
    return PUBLISHED if "shallow_feature" in text else PYTORCH if ".self_attn." in text else OURS


def our_name(name: str, naming: Naming = OURS) -> str:
    return _replaced(_WRAPPING.sub("", name), naming)


def their_name(name: str, naming: Naming) -> str:
    return _replaced(name, [(ours, theirs) for theirs, ours in reversed(naming)])


def _replaced(name: str, pairs: Iterable[tuple[str, str]]) -> str:
    name = f"^{name}."
    for old, new in pairs:
        name = name.replace(old, new)
    return name[1:-1]
