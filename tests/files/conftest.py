import pytest

from keras_gdl import Graph


@pytest.fixture
def read(tmp_path):
    def write_and_read(kind, contents, *arguments, **options):
        path = tmp_path / f"shape.{kind}"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return Graph.from_file(path, *arguments, **options)

    return write_and_read
