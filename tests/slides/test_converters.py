"""Layouts that Bio-Formats, libvips, ImageJ and other makers write, imitated from their output."""

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import slide_files as files
import tifffile

from napari_msdamil import InputError, open_slide, tissue

SEEDS = np.random.default_rng(0).integers(90, 240, (6, 8, 3), np.uint8)
PIXELS = cv2.resize(SEEDS, (512, 384), interpolation=cv2.INTER_CUBIC)
STACK = [255 - PIXELS, PIXELS, PIXELS[::-1].copy()]
"""Three focal planes, of which only the middle one is right."""
TILED = {"tile": (128, 128), "metadata": None}
APERIO = "Aperio Image Library\r\n512x384|MPP = 0.5"


def ome(order="XYCZT", z=1, size=(512, 384), inside="", unit="µm", name="scan"):
    return (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
        f'<Image Name="{name}"><Pixels DimensionOrder="{order}" SizeX="{size[0]}" SizeY="{size[1]}" '
        f'SizeC="3" SizeZ="{z}" SizeT="1" Type="uint8" PhysicalSizeX="0.5" PhysicalSizeXUnit="{unit}">'
        f"{inside}</Pixels></Image></OME>"
    )


def check(path, levels=(1, 2, 4), mpp=0.5):
    slide = open_slide(path)
    assert slide.source.brightfield and slide.mpp == (mpp and pytest.approx(mpp))
    assert [level.shape for level in slide.source.levels] == [(384 // by, 512 // by) for by in levels]
    for by in levels:
        expected = files.shrunk(PIXELS, by)
        assert cv2.absdiff(slide.pyramid.read((0, 0), expected.shape[:2], (by, by)), expected).mean() < 2.5


def write_pyramid(path, planes, text, *, subifds, write=None, **options):
    """Each plane's levels are its SubIFDs, or else all planes follow each other level by level."""
    order = [(plane, by) for plane in planes for by in (1, 2, 4)]
    with tifffile.TiffWriter(path) as file:
        for number, (plane, by) in enumerate(order if subifds else sorted(order, key=lambda each: each[1])):
            own = (
                TILED | options | {"subfiletype": int(by > 1), "subifds": 2 if subifds and by == 1 else None}
            )
            own["description"] = None if number else text.encode()
            (write or tifffile.TiffWriter.write)(file, files.shrunk(plane, by), **own)
    return path


def retag(path, **tags):
    with tifffile.TiffFile(path, mode="r+", is_ome=False) as file:
        for page in (each for top in file.pages for each in (top, *(top.pages or ()))):
            for name, value in tags.items():
                page.tags[name].overwrite(value)
    return path


@pytest.mark.parametrize("text", [ome(inside="<TiffData/>"), "", "YCbCr"])
def test_a_grey_jpeg_for_each_colour_under_the_mark_of_ycbcr(tmp_path, text):
    def write(file, pixels, **options):
        stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if text == "YCbCr" else pixels
        file.write(stored.transpose(2, 0, 1), planarconfig="separate", photometric="rgb", **options)

    software = "OME Bio-Formats 7.3.1" if text == "" else "other"
    path = write_pyramid(
        tmp_path / "a.tif", [PIXELS], text, subifds=True, write=write, compression="jpeg", software=software
    )
    check(retag(path, PhotometricInterpretation=6), mpp=0.5 if "OME" in text else None)


@pytest.mark.parametrize("subifds", [True, False])
@pytest.mark.parametrize("inside", ["", "<TiffData/>"])
@pytest.mark.parametrize(("order", "z"), [("XYCZT", 1), ("XYCZT", 3), ("XYZCT", 3)])
def test_a_page_for_each_colour_and_focal_plane(tmp_path, order, z, inside, subifds):
    planes = np.array(STACK if z == 3 else [PIXELS]).transpose(
        (0, 3, 1, 2) if order == "XYCZT" else (3, 0, 1, 2)
    )
    text = ome(order, z, inside=inside)
    check(
        write_pyramid(
            tmp_path / "a.tif", planes.reshape(-1, 384, 512), text, subifds=subifds, compression="jpeg"
        )
    )


@pytest.mark.parametrize(
    ("text", "mpp"),
    [
        (APERIO, 0.5),
        (ome(inside="<TiffData/>"), 0.5),
        (ome(size=(900, 700), inside="<TiffData/>"), None),
        (ome(z=5, inside='<Channel/><Channel/><Channel/><TiffData PlaneCount="15"/>'), 0.5),
        ('{"shape": [384, 512, 3]}', None),
        ("ImageJ=1.54\nimages=3\nchannels=3", None),
    ],
)
def test_levels_are_found_under_a_description_that_was_copied(tmp_path, text, mpp):
    check(write_pyramid(tmp_path / "a.tif", [PIXELS], text, subifds=False, photometric="rgb"), mpp=mpp)


@pytest.mark.parametrize("text", [APERIO, ome(z=3, inside='<Channel SamplesPerPixel="3"/><TiffData/>')])
def test_the_middle_of_several_rgb_planes_is_read(tmp_path, text):
    check(write_pyramid(tmp_path / "a.tif", STACK, text, subifds=text != APERIO, photometric="rgb"))


@pytest.mark.parametrize(
    ("number", "text", "container", "ycbcr"),
    [
        (33003, ome(), "jp2", False),
        (33003, ome(), "j2k", False),
        (33004, ome(), "jp2", False),
        (33003, "Motic|MPP = 0.5", "j2k", True),
        (33003, APERIO, "j2k", True),
    ],
)
def test_jpeg_2000_has_its_colours_whoever_wrote_it(tmp_path, number, text, container, ycbcr):
    stored = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] if ycbcr else PIXELS
    tiles = (
        imagecodecs.jpeg2k_encode(each, codecformat=container, mct=False)
        for each in files.tiles_of(stored, 128)
    )
    options = {"shape": PIXELS.shape, "dtype": "uint8", "photometric": "rgb", "compression": 34712} | TILED
    tifffile.imwrite(tmp_path / "a.tif", tiles, description=text.encode(), **options)
    check(retag(tmp_path / "a.tif", Compression=number), levels=(1,))


@pytest.mark.parametrize(
    ("text", "resolution", "unit"),
    [
        (b"ImageJ=1.54\nunit=micron", 2, 1),
        (b"ImageJ=1.54\nunit=\\u00B5m", 2, 1),
        (b"ImageJ=1.54\nunit=\xb5m", 2, 1),
        (b"ImageJ=1.54\nunit=nm", 0.002, 1),
        (b"Motic V1 512x384|AppMag = 20|MPP = 0,500", 72, 2),
        (b"Aperio Image Library|AppMag = 20", 20_000, 3),
        (b"Aperio Image Library|MPP = 0", 20_000, 3),
        ("Aperio Image Library|User = 病理、|MPP = 0.5".encode("shift_jis"), 1, 1),
        (ome(name="Präparat").encode("latin-1"), 1, 1),
        (ome(name="病理、", unit="μm").encode("shift_jis").replace(b"\x83\xca", b"\xa6\xcc"), 1, 1),
    ],
)
def test_a_stated_mpp_is_found(tmp_path, text, resolution, unit):
    options = {"resolution": (resolution,) * 2, "resolutionunit": unit, "photometric": "rgb"} | TILED
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, description=text, **options)
    check(tmp_path / "a.tif", levels=(1,))


def test_an_imagej_file_in_pixels_has_no_mpp(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(1, 1), metadata={"unit": "pixel"})
    check(tmp_path / "a.tif", levels=(1,), mpp=None)


@pytest.mark.parametrize("kind", ["files", "raw files", "sparse files", "sparse", "frames", "jpeg 2000"])
def test_the_middle_focal_plane_of_dicom_is_read(tmp_path, kind):
    for number, z in enumerate((2, 0, 1) if "files" in kind else (1,)):
        for path in files.write_dicom(tmp_path / "made", STACK[z], raw="raw" in kind)[:2]:
            item, place = pydicom.dcmread(path), pydicom.Dataset()
            place.ZOffsetInSlideCoordinateSystem = z - 1
            item.TotalPixelMatrixOriginSequence = [place]
            planes = [files.shrunk(each, 512 // item.TotalPixelMatrixColumns) for each in STACK]
            if "sparse" in kind:
                as_sparse(item, planes[z])
                item.PhotometricInterpretation = "YBR_FULL_422"
            elif "files" not in kind:
                encode = files.jpeg if kind == "frames" else imagecodecs.jpeg2k_encode
                item.PixelData = pydicom.encaps.encapsulate(
                    [encode(t) for each in planes for t in files.tiles_of(each, 256)]
                )
                item.TotalPixelMatrixFocalPlanes = 3
                if kind == "jpeg 2000":
                    item.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
            item.save_as(tmp_path / f"{number}-{path.name}")
    check(tmp_path, levels=(1, 4))


def as_sparse(item, pixels):
    """Store the frames backwards, each with its place."""
    item.DimensionOrganizationType = "TILED_SPARSE"
    item.PixelData = pydicom.encaps.encapsulate(list(map(files.jpeg, files.tiles_of(pixels, 256)))[::-1])
    item.PerFrameFunctionalGroupsSequence = []
    for row, column in reversed(list(np.ndindex(*(-(-side // 256) for side in pixels.shape[:2])))):
        frame, place = pydicom.Dataset(), pydicom.Dataset()
        place.RowPositionInTotalImagePixelMatrix = 256 * row + 1
        place.ColumnPositionInTotalImagePixelMatrix = 256 * column + 1
        frame.PlanePositionSlideSequence = [place]
        item.PerFrameFunctionalGroupsSequence.append(frame)


def test_a_layout_that_cannot_be_decoded_is_not_called_damaged(tmp_path):
    path = write_pyramid(
        tmp_path / "a.tif", [PIXELS], APERIO, subifds=False, photometric="rgb", compression="zlib"
    )
    with pytest.raises(InputError, match=r"a\.tif.*not supported") as caught:
        tissue(retag(path, Compression=7))
    assert "damaged" not in str(caught.value)


def test_a_larger_macro_image_with_a_page_for_each_colour_is_not_the_slide(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for name, pixels in (("scan", PIXELS), ("macro image", cv2.resize(files.LABEL, (800, 600)))):
            file.write(
                pixels.transpose(2, 0, 1), photometric="minisblack", metadata={"Name": name, "axes": "CYX"}
            )
    check(tmp_path / "a.ome.tif", levels=(1,), mpp=None)
