"""Writes the command's sample inputs with the tools that people use.

Everything goes to std-ext/cli/tests/command/samples. expected.npz has what the same
tools read back, or compute.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile
from PIL import Image, ImageOps
from safetensors.numpy import save_file
from scipy.io import wavfile

FOLDER = Path(__file__).parent.parent / "std-ext" / "cli" / "tests" / "command" / "samples"
ORIENTATION_TAG = 0x0112
RATE = 16000

Arrays = dict[str, Any]


def arrays(random: np.random.Generator) -> Arrays:
    table = random.normal(size=(4, 3)) * [1, 10, 2000]
    ids = random.integers(0, 30000, size=7)
    np.save(FOLDER / "f64.npy", table)
    np.save(FOLDER / "ids.npy", ids)
    np.save(FOLDER / "objects.npy", np.array([[1], [2, 3]], dtype=object))
    with open(FOLDER / "big_fortran_v3.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(table.astype(">f4")), version=(3, 0))
    np.savez(FOLDER / "ordered.npz", table, ids)
    np.savez_compressed(FOLDER / "named.npz", y=ids, x=table, label=np.array(3))
    save_file({"y": ids, "x": table}, FOLDER / "named.safetensors")
    table.astype(np.float32).tofile(FOLDER / "f32.bin")
    table.tofile(FOLDER / "f64.raw")

    frame = pd.DataFrame(table, columns=["x", "y", "température"])
    dated = frame.set_index(pd.date_range("2024-01-01 10:00", periods=4, name="time"))
    np.savetxt(FOLDER / "savetxt.txt", table, header="x y z")
    np.savetxt(FOLDER / "ids.csv", ids, delimiter=",")
    frame.to_csv(FOLDER / "pandas.csv")
    pd.DataFrame(table).to_csv(FOLDER / "pandas_numbered.csv")
    pd.DataFrame(table).to_csv(FOLDER / "pandas_numbered_no_index.csv", index=False)
    dated.assign(label="idle").to_csv(FOLDER / "pandas_dated.csv")
    excel: Arrays = {"index": False, "lineterminator": "\r\n"}
    frame.to_csv(FOLDER / "utf8_bom.csv", encoding="utf-8-sig", **excel)
    frame.to_csv(FOLDER / "utf16.txt", encoding="utf-16", sep="\t", **excel)
    frame.to_csv(FOLDER / "french.csv", encoding="cp1252", sep=";", decimal=",", **excel)
    frame.to_csv(FOLDER / "quoted_commas.csv", decimal=",", **excel)
    return {"table": table, "ids": ids}


def images(random: np.random.Generator) -> Arrays:
    y, x = np.mgrid[:6, :8]
    smooth = np.stack([20 + 25 * x, 30 + 35 * y, 220 - 12 * (x + y)], axis=-1)
    colour = Image.fromarray((smooth + random.integers(0, 8, smooth.shape)).astype(np.uint8))
    clear, palette, grey = colour.copy(), colour.quantize(8), colour.convert("L")
    clear.putalpha(Image.fromarray(random.integers(0, 256, x.shape, dtype=np.uint8)))
    deep = random.integers(0, 65536, x.shape, dtype=np.uint16)
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    sideways = colour.transpose(Image.Transpose.ROTATE_90)

    colour.save(FOLDER / "rgb.png")
    colour.convert("RGBA").save(FOLDER / "opaque.png")
    clear.save(FOLDER / "clear.png")
    palette.save(FOLDER / "palette.png")
    grey.save(FOLDER / "grey.png")
    grey.convert("1").save(FOLDER / "bilevel.png")
    Image.fromarray(deep).save(FOLDER / "deep.png")
    sideways.save(FOLDER / "sideways.png", exif=exif)
    colour.save(FOLDER / "progressive.JPG", progressive=True, subsampling=0)
    grey.save(FOLDER / "grey.jpg")
    colour.convert("CMYK").save(FOLDER / "cmyk.jpg")
    sideways.save(FOLDER / "sideways.jpg", exif=exif, subsampling=0)

    def seen(name: str, mode: str) -> Image.Image:
        return ImageOps.exif_transpose(Image.open(FOLDER / name)).convert(mode)

    white = Image.new("RGBA", clear.size, "white")
    normalized = (np.asarray(colour) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {
        "rgb": colour,
        "bgr": np.asarray(colour)[..., ::-1],
        "signed": np.asarray(colour).astype(int) - 128,
        "normalized": normalized.transpose(2, 0, 1),
        "rgba": clear,
        "on_white": Image.alpha_composite(white, clear).convert("RGB"),
        "palette": palette.convert("RGB"),
        "grey": grey,
        "grey_rgb": grey.convert("RGB"),
        "bilevel": seen("bilevel.png", "L"),
        "deep": deep / 65535 * 2 - 1,
        "stretched": colour.resize((5, 11), Image.Resampling.BILINEAR),
        "cropped": colour.crop((1, 0, 7, 6)).resize((3, 3), Image.Resampling.BILINEAR),
        "progressive": seen("progressive.JPG", "RGB"),
        "grey_jpeg": seen("grey.jpg", "L"),
        "cmyk": seen("cmyk.jpg", "RGB"),
        "sideways_jpeg": seen("sideways.jpg", "RGB"),
    }


def sounds(random: np.random.Generator) -> Arrays:
    # Multiples of 256, so that every encoding holds them exactly.
    stereo = random.integers(-128, 128, size=(20, 2)).astype(np.int16) * 256
    mono = stereo[:, 0]
    wavfile.write(FOLDER / "i16.wav", RATE, mono)
    wavfile.write(FOLDER / "u8.wav", RATE, (mono // 256 + 128).astype(np.uint8))
    wavfile.write(FOLDER / "i32.wav", RATE, mono.astype(np.int32) << 16)
    wavfile.write(FOLDER / "f64.wav", RATE, mono / 32768)
    wavfile.write(FOLDER / "stereo.wav", RATE, stereo)
    wavfile.write(FOLDER / "twice.wav", RATE, np.stack([mono, mono], axis=1))
    soundfile.write(FOLDER / "i24.wav", mono, RATE, "PCM_24", format="WAVEX")
    wavfile.write(FOLDER / "f32.wav", RATE, (mono / 32768).astype(np.float32))
    # A writer that cannot seek back leaves the two lengths at their greatest.
    whole = io.BytesIO()
    wavfile.write(whole, RATE, mono)
    piped = bytearray(whole.getvalue())
    piped[4:8] = piped[40:44] = b"\xff" * 4
    (FOLDER / "piped.wav").write_bytes(piped)
    return {
        "samples": mono,
        "mono": mono / 32768,
        "stereo": stereo / 32768,
        "planar": stereo.T / 32768,
        "mixed": stereo.mean(axis=1) / 32768,
        "padded": np.pad(mono, (0, 5)),
        "trimmed": mono[:12],
    }


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    expected = arrays(random) | images(random) | sounds(random)
    flat: Arrays = {name: np.asarray(value, float).ravel() for name, value in expected.items()}
    np.savez_compressed(FOLDER / "expected.npz", **flat)


if __name__ == "__main__":
    main()
