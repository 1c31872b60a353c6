"""A TFGFormer with the published module's layer names, settings and calling convention.

It shares no code with shmfast, and computes from its own layers and attributes, so a test can edit
it as a researcher would edit theirs.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import nn


def holder(**layers):
    module = nn.Module()
    for name, layer in layers.items():
        setattr(module, name, layer)
    return module


class Mlp(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)

    def forward(self, t):
        return self.fc2(self.act(self.fc1(t)))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.dilation, self.num_heads, self.kernel_size = [1, 2, 3], 3, 3
        self.qkv, self.proj = nn.Conv2d(96, 288, 1), nn.Linear(96, 96)

    def forward(self, t):
        """t is (batch, rows, columns, 96). Neighbouring heads share a dilation if they must."""
        q, k, v = self.qkv(t.permute(0, 3, 1, 2)).unflatten(1, (3, self.num_heads, -1)).unbind(1)
        heads = []
        for n in range(self.num_heads):
            dilation = self.dilation[n * len(self.dilation) // self.num_heads]
            keys, values = (self.neighbours(a[:, n], dilation) for a in (k, v))
            logits = torch.einsum("bfp,bfnp->bnp", q[:, n].flatten(2), keys) / q.shape[2] ** 0.5
            heads.append(torch.einsum("bnp,bfnp->bpf", logits.softmax(1), values))
        return self.proj(torch.cat(heads, 2).reshape(t.shape))

    def neighbours(self, a, dilation):
        border = dilation * (self.kernel_size // 2)
        return F.unfold(a, self.kernel_size, dilation, border).unflatten(1, (a.shape[1], -1))


class TokenLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.pos_embed = nn.Conv2d(96, 96, 3, padding=1, groups=96)
        self.norm1, self.norm2 = nn.LayerNorm(96, 1e-6), nn.LayerNorm(96, 1e-6)
        self.attn, self.mlp = Attention(), Mlp(96, 384)

    def forward(self, grid):
        t = (grid + self.pos_embed(grid)).movedim(1, 3)
        t = t + self.attn(self.norm1(t))
        return (t + self.mlp(self.norm2(t))).movedim(3, 1)


class Transformer(nn.Module):
    def __init__(self, size, layers):
        super().__init__()
        self.patch_embed = holder(proj=nn.Conv2d(32, 96, (2, 4), (2, 4)), img_size=size)
        blocks = nn.ModuleList(TokenLayer() for _ in range(layers))
        self.stages = nn.ModuleList([holder(blocks=blocks)])
        self.norm = nn.LayerNorm(96, 1e-6)
        self.PatchUnEmbed = holder(proj=nn.ConvTranspose2d(96, 32, (2, 4), (2, 4)))

    def forward(self, f):
        assert f.shape[2:] == tuple(self.patch_embed.img_size)
        grid = self.patch_embed.proj(f)
        for layer in self.stages[0].blocks:
            grid = layer(grid)
        return self.PatchUnEmbed.proj(self.norm(grid.movedim(1, 3)).movedim(3, 1))


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.window_size, self.norm, self.bias = None, "backward", False
        for n, part in itertools.product("12", ("real", "imag")):
            setattr(self, f"complex_weight{n}_{part}", nn.Parameter(torch.zeros(32, 32)))

    def forward(self, f):
        if self.window_size is None:
            return self.gated(f)
        side, result = self.window_size, torch.empty_like(f)
        # The windows flush with an edge come first, so that whole ones overwrite them.
        starts = ([n - side, *range(0, n - side + 1, side)] for n in f.shape[2:])
        for top, left in itertools.product(*starts):
            window = ..., slice(top, top + side), slice(left, left + side)
            result[window] = self.gated(f[window])
        return result

    def gated(self, f):
        z = self.mixed(torch.fft.rfft2(f, norm=self.norm), 1)
        z = self.mixed(torch.complex(F.gelu(z.real), F.gelu(z.imag)), 2)
        return torch.fft.irfft2(z, f.shape[2:], norm=self.norm)

    def mixed(self, z, n):
        weight = torch.complex(*(getattr(self, f"complex_weight{n}_{p}") for p in ("real", "imag")))
        z = torch.einsum("bist,io->bost", z, weight)
        return z + getattr(self, f"complex_bias{n}") if self.bias else z


def activated_conv(inputs, outputs):
    conv = nn.Conv2d(inputs, outputs, 3, padding=1)
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.LeakyReLU(), conv)


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand, self.mlp = nn.Conv2d(32, 64, 1), Mlp(32, 64)
        net = nn.ModuleList(activated_conv(32 + 8 * n, 8) for n in range(4))
        squeeze, excite = nn.Conv2d(32, 2, 1), nn.Conv2d(2, 32, 1)
        attention = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid())
        self.ca = holder(
            Dense=holder(Dense=holder(net=net), final_conv=nn.Conv2d(64, 32, 1)),
            cab=holder(attention=attention),
        )

    def forward(self, g):
        dense, linear = self.expand(g).split(32, 1)
        for layer in self.ca.Dense.Dense.net:
            dense = torch.cat([dense, layer(dense)], 1)
        dense = self.ca.Dense.final_conv(dense)
        linear = self.mlp(linear.reshape(len(g), -1, 32)).reshape(g.shape)
        return dense * self.ca.cab.attention(dense) * linear


class Block(nn.Module):
    def __init__(self, size, layers):
        super().__init__()
        self.skip_scale1 = nn.Parameter(torch.zeros(1, 32, 1, 1))
        self.skip_scale2 = nn.Parameter(torch.zeros(1, 32, 1, 1))
        self.MSDF, self.FM, self.GM = Transformer(size, layers), Spectral(), Gate()
        self.skipped = ()

    def forward(self, f):
        g = self.skip_scale1 * f + self.term("MSDF", f) + self.term("FM", f)
        return f + self.skip_scale2 * g + self.term("GM", g) + self.term("FM", g)

    def term(self, name, x):
        part = getattr(self, name, None)
        return 0 if part is None or name in self.skipped else part(x)


class StandIn(nn.Module):
    """It has a conformance case's size and weights, and the default settings."""

    def __init__(self, case):
        super().__init__()
        size, layers = (case.sensors, case.samples), case.options.get("layers", 2)
        self.shallow_feature = nn.Sequential(
            nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.LeakyReLU()
        )
        self.layers = nn.ModuleList(Block(size, layers) for _ in range(case.blocks))
        self.out_layer = activated_conv(32, 1)
        self.load_state_dict({name: torch.tensor(w) for name, w in case.weights().items()})

    def forward(self, x):
        return torch.where(x == 0, self.predict(x), x)

    def predict(self, x):
        f = self.shallow_feature(x)
        for block in self.layers:
            f = block(f)
        return self.out_layer(f)
