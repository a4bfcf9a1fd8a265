"""Small synthetic files in the formats that scanners and converters write, from their documentation."""

import struct
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

LABEL = np.full((96, 128, 3), (0, 255, 0), np.uint8)
"""No slide of these tests has this colour anywhere else."""


def shrunk(pixels, by):
    return cv2.resize(pixels, (pixels.shape[1] // by, pixels.shape[0] // by), interpolation=cv2.INTER_AREA)


def padded(pixels, tile):
    return np.pad(pixels, [(0, -side % tile) for side in pixels.shape[:2]] + [(0, 0)], constant_values=255)


def tiles_of(pixels, tile):
    whole = padded(pixels, tile)
    corners = np.ndindex(whole.shape[0] // tile, whole.shape[1] // tile)
    return [whole[y * tile : (y + 1) * tile, x * tile : (x + 1) * tile].copy() for y, x in corners]


def jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, level=95, subsampling="444")


def spoil(path, indices, level=0, filling=lambda count: bytes(count)):
    """Overwrite the latter half of some tiles of a TIFF file."""
    with tifffile.TiffFile(path) as file:
        page = file.series[0].levels[level].keyframe
        places = [(page.dataoffsets[i], page.databytecounts[i]) for i in indices]
    with Path(path).open("r+b") as file:
        for start, count in places:
            file.seek(start + count // 2)
            file.write(filling(count - count // 2))
    return path


def write_svs(path, pixels, description="AppMag = 20|MPP = 0.5", label=LABEL, compression="jpeg"):
    head = "Aperio Image Library v12\r\n"
    with tifffile.TiffWriter(path) as file:
        options = {"photometric": "rgb", "metadata": None}
        tiled = options | {"tile": (240, 240), "compression": compression}
        file.write(pixels, description=f"{head}{pixels.shape[1]}x{pixels.shape[0]}|{description}", **tiled)
        file.write(shrunk(pixels, 8), description=head, **options)
        file.write(shrunk(pixels, 4), description=head, **tiled)
        for name, kind in (("label", 1), ("macro", 9)):
            file.write(label, description=f"{head}{name} 128x96", subfiletype=kind, **options)
    return path


def write_dicom(folder, pixels, mpp=0.5, series="1.2.3", *, raw=False, listed=True):
    """Write two levels and a label, and return their paths in this order."""
    from pydicom import Dataset, FileMetaDataset, encaps, uid

    folder.mkdir(parents=True, exist_ok=True)
    images = [(pixels, "VOLUME", 1), (shrunk(pixels, 4), "VOLUME", 4), (LABEL, "LABEL", 1)]
    for number, (image, kind, down) in enumerate(images):
        item, shared, measures, frames = Dataset(), Dataset(), Dataset(), tiles_of(image, 256)
        item.file_meta = FileMetaDataset()
        item.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if raw else uid.JPEGBaseline8Bit
        measures.PixelSpacing = [mpp * down / 1000] * 2
        shared.PixelMeasuresSequence = [measures]
        item.update({"SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage, "SeriesInstanceUID": series})
        item.update(
            {"SOPInstanceUID": f"{series}.{number}", "ImageType": ["ORIGINAL", "PRIMARY", kind, "NONE"]}
        )
        item.update({"Rows": 256, "Columns": 256, "NumberOfFrames": len(frames), "SamplesPerPixel": 3})
        item.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0})
        item.update({"PlanarConfiguration": 0, "PhotometricInterpretation": "RGB" if raw else "YBR_FULL"})
        item.update({"DimensionOrganizationType": "TILED_FULL", "SharedFunctionalGroupsSequence": [shared]})
        item.TotalPixelMatrixRows, item.TotalPixelMatrixColumns = image.shape[:2]
        packed = encaps.encapsulate(list(map(jpeg, frames)), has_bot=listed)
        item.PixelData = np.array(frames).tobytes() if raw else packed
        item.save_as(folder / f"{series}.{2 - number}.dcm", enforce_file_format=True)
    return [folder / f"{series}.{number}.dcm" for number in (2, 1, 0)]


def write_zarr(folder, pixels, mpp=0.5, version="0.5", axes="cyx", labels="RGB"):
    import zarr

    group = zarr.open_group(folder, mode="w", zarr_format=3 if version == "0.5" else 2)
    datasets = []
    for name, down in enumerate((1, 4)):
        level = shrunk(pixels, down).transpose(["yxc".index(axis) for axis in axes if axis in "yxc"])
        level = np.expand_dims(level, [i for i, axis in enumerate(axes) if axis in "tz"])
        chunks = [256 if axis in "yx" else 1 for axis in axes]
        group.create_array(str(name), data=level, chunks=chunks)
        scale = [1000 * mpp * down if axis in "yx" else 1 for axis in axes]
        datasets.append({"path": str(name), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    named = [
        {"name": axis} | ({"type": "space", "unit": "nanometer"} if axis in "yx" else {}) for axis in axes
    ]
    facts = {"multiscales": [{"axes": named, "datasets": datasets}]}
    facts["omero"] = {"channels": [{"label": label} for label in labels]}
    group.attrs.update({"ome": facts | {"version": version}} if version == "0.5" else facts)
    return folder


def write_philips(path, pixels, mpp=0.5):
    """Every level is padded to whole tiles, and the second tile of level 0 is left out."""

    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def array(kind, items):
        objects = "".join(f'<DataObject ObjectType="{kind}">{item}</DataObject>' for item in items)
        return f"<Array>{objects}</Array>"

    spacings = [attribute("DICOM_PIXEL_SPACING", f'"{mpp * by / 1000}" "{mpp * by / 1000}"') for by in (1, 4)]
    levels = attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", array("PixelDataRepresentation", spacings))
    image = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacings[0] + levels
    images = attribute("PIM_DP_SCANNED_IMAGES", array("DPScannedImage", [image]))
    options = {"photometric": "rgb", "tile": (256, 256), "software": "Philips DP v1.0", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        tiles, shape = (
            (None if i == 1 else tile for i, tile in enumerate(tiles_of(pixels, 256))),
            padded(pixels, 256).shape,
        )
        text = f'<DataObject ObjectType="DPUfsImport">{images}</DataObject>'
        file.write(tiles, shape=shape, dtype="uint8", description=text, compression="zlib", **options)
        file.write(padded(shrunk(pixels, 4), 256), subfiletype=1, **options)
        file.write(LABEL, description="Label", photometric="rgb", metadata=None)
    return path


def write_leica(path, pixels, mpp=0.5, corner=(2000, 6000)):
    """The scan lies at `corner`, (y, x) in pixels, of a canvas that the macro image covers."""

    def image(shapes, first, size, offset):
        levels = "".join(
            f'<dimension sizeX="{x}" sizeY="{y}" r="{r}" ifd="{first + r}"/>'
            for r, (y, x, _) in enumerate(shapes)
        )
        (height, width), (y, x) = (np.multiply(pair, mpp * 1000).astype(int) for pair in (size, offset))
        return (
            f"<image><pixels>{levels}</pixels>"
            f'<view sizeX="{width}" sizeY="{height}" offsetX="{x}" offsetY="{y}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>"
            "</scanSettings></image>"
        )

    levels, side = [pixels, shrunk(pixels, 4)], round(20_000 * mpp * 1000)
    text = (
        f'<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{side}" sizeY="{side}">'
        + image([LABEL.shape], 0, (20_000, 20_000), (0, 0))
        + image([each.shape for each in levels], 1, pixels.shape[:2], corner)
        + "</collection></scn>"
    )
    options = {
        "resolution": (1e4 / mpp,) * 2,
        "resolutionunit": "CENTIMETER",
        "metadata": None,
        "compression": "jpeg",
    }
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for each in (LABEL, *levels):
            file.write(each, photometric="rgb", tile=(256, 256), description=text, **options)
    return path


def write_ventana(path, pixels, mpp=0.5):
    """The label comes first. This is the kind without overlapping tiles."""
    xmp = f'<iScan Magnification="20" ScanRes="{mpp}"/>'.encode()
    options = {"photometric": "rgb", "tile": (256, 256), "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(LABEL, description="Label Image", extratags=[(700, 1, len(xmp), xmp)], **options)
        for level, by in enumerate((1, 4)):
            file.write(shrunk(pixels, by), description=f"level={level} mag={20 / by:g} quality=90", **options)
    return path


def write_mirax(path, pixels, mpp=0.5, kind="BRIGHTFIELD"):
    """One level, two rows and columns of images into the canvas. The .mrxs file is a photograph."""
    folder, tiles = path.with_suffix(""), list(map(jpeg, tiles_of(pixels, 256)))
    down, across = (-(-side // 256) for side in pixels.shape[:2])
    folder.mkdir()
    path.write_bytes(jpeg(LABEL))
    (folder / "Data0000.dat").write_bytes(b"".join(tiles))
    starts = np.cumsum([0, *map(len, tiles)])
    numbers = [(row + 2) * (across + 2) + column + 2 for row, column in np.ndindex(down, across)]
    items = [each for i, number in enumerate(numbers) for each in (number, starts[i], len(tiles[i]), 0)]
    words = [15, 15, 19, 0, 27, len(tiles), 0, *items]
    (folder / "Index.dat").write_bytes(b"01.02id" + struct.pack(f"<{len(words)}i", *words))
    sections = {
        "GENERAL": f"SLIDE_ID=id SLIDE_VERSION=01.03 IMAGENUMBER_X={across + 2} IMAGENUMBER_Y={down + 2} "
        f"OBJECTIVE_MAGNIFICATION=20 SLIDE_TYPE=SLIDE_TYPE_{kind}",
        "HIERARCHICAL": "HIER_COUNT=1 NONHIER_COUNT=1 INDEXFILE=Index.dat HIER_0_NAME=Slide~zoom~level "
        "HIER_0_COUNT=1 HIER_0_VAL_0_SECTION=L0 NONHIER_0_NAME=None NONHIER_0_COUNT=1 NONHIER_0_VAL_0=None",
        "DATAFILE": "FILE_COUNT=1 FILE_0=Data0000.dat",
        "L0": f"IMAGE_CONCAT_FACTOR=0 OVERLAP_X=0 OVERLAP_Y=0 MICROMETER_PER_PIXEL_X={mpp} IMAGE_FORMAT=JPEG "
        f"MICROMETER_PER_PIXEL_Y={mpp} IMAGE_FILL_COLOR_BGR=0 DIGITIZER_WIDTH=256 DIGITIZER_HEIGHT=256",
    }
    lines = (
        line.replace("~", " ") for name, keys in sections.items() for line in (f"[{name}]", *keys.split())
    )
    (folder / "Slidedat.ini").write_text("\n".join(lines))
    return path
