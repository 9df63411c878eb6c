site_name: hebbkit
site_dir: build/site
strict: true
exclude_docs: |
  *.py
  __pycache__/
use_directory_urls: false
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
theme:
  name: material
  font: false
  palette: {primary: blue grey, accent: deep orange}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [assets/manual.css]
extra:
  polyfills: [assets/iframe-worker.js]
hooks: [docs/_pictures.py, docs/_equations.py, docs/_commands.py]
markdown_extensions:
  - admonition
  - md_in_html
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            extensions: [docs/_public_names.py, docs/_docstrings.py]
            filters: ["!^_"]
nav:
  - Home: index.md
  - choosing.md
  - migrating.md
  - Learning by doing:
      - walkthroughs/segment-a-table.md
      - walkthroughs/store-pictures.md
      - walkthroughs/write-a-rule.md
      - walkthroughs/constrained-problem.md
      - walkthroughs/past-one-machine.md
      - course.md
      - plots.md
  - Models:
      - Memories:
          - memories.md
          - storage-rules.md
          - memories-by-hand.md
          - modern-hopfield.md
          - nn.md
          - sequences.md
          - cam.md
      - neighbors.md
      - Competitive learning:
          - maps.md
          - lvq.md
          - rbf.md
          - competitive-network.md
          - art.md
      - Hebbian learning:
          - hebb-net.md
          - hebbian.md
          - convolution.md
          - writing-rules.md
      - Error correction:
          - linear-units.md
          - backpropagation.md
          - filters.md
          - gradient-descent.md
      - Boltzmann learning:
          - boltzmann-machine.md
          - rbm.md
      - Optimisation:
          - optimization.md
          - tours.md
  - Using them:
      - conventions.md
      - tracing.md
      - command-line.md
      - data-files.md
      - tables.md
      - reports.md
      - large-data.md
      - gpu.md
  - Reference:
      - api.md
      - commands.md
      - performance.md
      - reproductions.md
      - architecture.md
