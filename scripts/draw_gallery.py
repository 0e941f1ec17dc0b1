"""Draws the gallery's pictures with the examples' kernels: `python -m scripts.draw_gallery`."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from cthreads.gpu import GpuArena, gpu
from examples import lennard_jones, path_tracer, wave_speed
from examples.black_scholes import black_scholes
from examples.mandelbrot import mandelbrot
from examples.nbody import SOFTENING, nbody
from examples.stencil import diffuse

FOLDER = Path(__file__).parents[1] / "docs" / "gallery"


def draw_mandelbrot(axes: Axes) -> None:
    limit, counts = 100, np.zeros((400, 400), np.int32)
    gpu(mandelbrot, limit, counts, grid=(400, 400)).join()
    axes.imshow(np.sqrt(counts % limit), cmap="magma")
    axes.set_axis_off()


def draw_stencil(axes: Axes) -> None:
    plate = np.zeros((120, 120), np.float32)
    plate[0, :] = plate[55:85, 20:50] = plate[45:100, 75:90] = 100.0
    spare = plate.copy()
    with GpuArena() as arena:
        arena.bind(plate=plate, spare=spare)
        for _ in range(100):
            gpu(diffuse, 0.2, plate, spare, grid=(120, 120))
            gpu(diffuse, 0.2, spare, plate, grid=(120, 120))
        arena.sync()
    axes.contourf(plate[::-1], 16, cmap="inferno")
    axes.set_axis_off()


def draw_nbody(axes: Axes) -> None:
    """Body 0 holds a disc of light bodies in circular orbits, and body 1 flies past."""
    n, dt, rng = 1000, 0.1, np.random.default_rng(0)
    radius, angle = rng.uniform(0.4, 1.4, (n, 1)), rng.uniform(0, 2 * np.pi, n)
    outward = np.stack([np.cos(angle), np.sin(angle), np.zeros(n)], axis=1)
    speed = radius / (radius**2 + SOFTENING) ** 0.75
    position = (radius * outward).astype(np.float32)
    velocity = speed * np.cross([0, 0, 1], outward)
    mass = np.full(n, 1e-6, np.float32)
    mass[:2] = 1, 0.4
    position[:2], velocity[:2] = [(0, 0, 0), (3, -4, 0)], [(0, 0, 0), (0, 0.9, 0)]
    acceleration = np.zeros_like(position)
    for _ in range(85):
        gpu(nbody, n, position, mass, acceleration).join()
        velocity += dt * acceleration
        position += dt * velocity
    x, y, _ = (position - position[0]).T
    axes.scatter(x[2:], y[2:], s=3, c=radius[2:], cmap="cool", linewidths=0)
    axes.scatter(x[:2], y[:2], s=60 * mass[:2], c="gold")
    axes.set(xlim=(-3.5, 2.5), ylim=(-2.5, 3.5), xticks=[], yticks=[], facecolor="black")


def draw_black_scholes(axes: Axes) -> None:
    spot = np.linspace(20, 160, 141, dtype=np.float32)
    strike, call, put = np.full_like(spot, 100), np.zeros_like(spot), np.zeros_like(spot)
    for years in (5, 2, 0.5, 0.01):
        gpu(black_scholes, spot, strike, np.full_like(spot, years), call, put).join()
        axes.plot(spot, call, label=f"{years} years")
    axes.set(xlabel="spot price", ylabel="price of a call with strike 100")
    axes.legend()


def draw_lennard_jones(axes: Axes) -> None:
    """Two balls cut from a crystal collide off centre, and are seen from above."""
    box, rng = 30.0, np.random.default_rng(0)
    width, sites = lennard_jones.crystal(8, density=1.0)
    ball = sites[np.linalg.norm(sites - width / 2, axis=1) < 5] - width / 2
    side = np.repeat([-1, 1], len(ball))[:, None]
    position = (np.tile(ball, (2, 1)) + box / 2 + side * (5.2, 2.2, 0)).astype(np.float32)
    velocity = (side * (-3.6, 0, 0) + rng.normal(0, 0.3, position.shape)).astype(np.float32)
    lennard_jones.run(400, box, position, velocity)
    order = np.argsort(position[:, 2])
    x, y, z = position[order].T
    colour = np.where(side[order] < 0, (1.0, 0.6, 0.2), (0.3, 0.7, 1.0))
    shade = np.interp(z, (box / 2 - 5, box / 2 + 5), (0.25, 1))[:, None]
    axes.scatter(x, y, s=100, c=colour * shade, edgecolors="black", linewidths=0.5)
    axes.set(xlim=(3, box - 3), ylim=(3, box - 3), xticks=[], yticks=[], facecolor="black")


def draw_path_tracer(axes: Axes) -> None:
    image = path_tracer.picture(path_tracer.SCENE, 392, samples=48)
    axes.imshow(np.clip(image, 0, 1) ** (1 / 2.2))
    axes.set_axis_off()


def draw_wave_speed(axes: Axes) -> None:
    """The recovered field, under the contours of the true one."""
    truth, taps, observed = wave_speed.experiment(32)
    change = wave_speed.recover(taps, observed, 25) - wave_speed.BACKGROUND
    axes.imshow(change, cmap="RdBu_r", vmin=-0.08, vmax=0.08, interpolation="bicubic")
    levels = [-0.06, -0.03, 0.03, 0.06]
    axes.contour(truth - wave_speed.BACKGROUND, levels, colors="black", linewidths=0.7)
    rows, columns = np.unravel_index(taps.reshape(len(taps), -1).argmax(1), truth.shape)
    axes.scatter(columns, rows, marker="*", s=120, c="gold", edgecolors="black")
    axes.set_axis_off()


DRAWINGS = (
    draw_mandelbrot,
    draw_stencil,
    draw_nbody,
    draw_black_scholes,
    draw_lennard_jones,
    draw_path_tracer,
    draw_wave_speed,
)


def main(folder: Path = FOLDER) -> None:
    for draw in DRAWINGS:
        figure, png = Figure(figsize=(4, 4), layout="constrained"), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(png, dpi=100)
        few_colours = Image.open(png).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT)
        few_colours.save(folder / f"{draw.__name__.removeprefix('draw_')}.png", optimize=True)


if __name__ == "__main__":
    main()
