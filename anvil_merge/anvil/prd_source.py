"""The digests by which a PRD event binds its Markdown source, as anvil computes them."""

import hashlib

from anvil_merge.log.event import Payload


def binding(source: str, title: str, title_at: int) -> Payload:
    """Return the payload fields that bind a source. The material digest leaves the title out."""
    material = (
        f"anvil.prd-material-content.v1\0{source[:title_at]}<ANVIL-PRD-TITLE-V1>{source[title_at + len(title) :]}"
    )
    return {
        "source_sha256": hashlib.sha256(source.encode()).hexdigest(),
        "source_size_bytes": len(source.encode()),
        "material_sha256": hashlib.sha256(material.encode()).hexdigest(),
    }
