site_name: cthreads
site_description: Run typed Python on any GPU
site_dir: build/site
strict: true
use_directory_urls: false # so that the built pages also open from disk
hooks: [scripts/site_hooks.py]
watch: [README.md, benchmarks/README.md, examples]

theme:
  name: material
  font: false # so that a reader's browser asks no other host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/

nav:
  - Home: index.md
  - Start:
      - install.md
      - quickstart.md
      - source/examples/tour.ipynb.md
  - Guides:
      - language.md
      - runtime.md
      - workgroups.md
      - gallery.md
  - Going further:
      - math.md
      - tools.md
      - export.md
  - Libraries:
      - algorithms.md
      - lab.md
      - lattice.md
      - gauge-fields.md
      - multigrid.md
  - Reference:
      - api.md
      - performance.md
      - source/benchmarks/README.md
  - Development:
      - architecture.md
      - contributing.md
      - testing.md
