"""Pictures inside web pages."""

import base64
import io

from PIL import Image


def data_url(picture: Image.Image, kind: str = "jpeg") -> str:
    data = io.BytesIO()
    picture.save(data, kind, quality=88, subsampling=0, compress_level=3)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
