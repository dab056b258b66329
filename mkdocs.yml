# The manual's site, for `zensical build`.
site_name: metareg
strict: true
use_directory_urls: false  # The site then opens from disk, with no server.
# Building from the root makes the README the home page, and copies the linked notebooks and examples.
docs_dir: .
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/docs/
  !/examples/
  !/notebooks/
  .*
  __pycache__/
theme:
  font: false  # Readers fetch no fonts from elsewhere.
  features: [content.code.copy, navigation.sections]
validation:
  invalid_links: true
  invalid_link_anchors: true
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }  # numpydoc checks these, in the tests.
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: README.md
  - Tutorials:
      - docs/tutorial-analyst.md
      - docs/tutorial-researcher.md
  - Fitting:
      - docs/methods.md
      - docs/models.md
      - docs/results.md
      - docs/coming-from-r.md
  - Research:
      - docs/optimizers.md
      - docs/comparing.md
      - docs/suite.md
      - docs/estimators.md
      - docs/extending.md
  - Reference:
      - docs/api.md
      - docs/command.md
      - docs/files.md
      - Mathematics: docs/mathematics.md
      - docs/benchmarks.md
      - docs/architecture.md
      - CHANGELOG.md
