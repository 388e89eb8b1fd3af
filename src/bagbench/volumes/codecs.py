"""A plugin that lets pydicom decode the JPEG family with imagecodecs."""

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

PLUGIN = "imagecodecs"
DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        [uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K],
        imagecodecs.jpeg2k_decode,
    ),
}


def is_available(syntax: str) -> bool:
    return syntax in DECODERS


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytearray:
    pixels = DECODERS[runner.transfer_syntax](frame)
    return bytearray(pixels.astype(f"<u{runner.bits_allocated // 8}"))  # pydicom applies the sign


for _syntax in DECODERS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
