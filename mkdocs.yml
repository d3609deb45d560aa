site_name: keras-gdl
site_description: Geometric deep learning for Keras 3
strict: true
use_directory_urls: false  # So that the pages also open from a folder.
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, keras_gdl]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # A reader's browser would fetch them from Google.
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

# It adds the files outside docs/ that pages link to, and the pages under api/.
hooks: [docs/site/pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # Importing the package would start TensorFlow.
            extensions: [docs/site/docstrings.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            docstring_section_style: list
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Data:
          - data.md
          - large-data.md
      - Tasks:
          - guides/mesh-segmentation.md
          - guides/point-clouds.md
          - guides/keypoint-matching.md
          - guides/surrogate.md
          - guides/surfaces.md
      - Models:
          - geometry.md
          - spectral.md
          - kernels.md
          - plots.md
          - migration.md
      - Running:
          - deployment.md
          - gpu.md
          - distributed.md
          - resuming.md
  - Reference:
      - API:
          - reference.md
      - Behaviour:
          - limits.md
          - spectra.md
          - files.md
          - datasets.md
          - exported-files.md
          - native-op.md
          - gpu-behaviour.md
      - Stored formats:
          - stored-graphs.md
          - backup-format.md
          - onnx-functions.md
      - Measurements:
          - accuracy.md
          - performance.md
          - serving-performance.md
  - Explanation:
      - concepts.md
      - implementation.md
      - spectral-questions.md
  - Project:
      - contributing.md
      - changelog.md
