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
      - concepts.md
      - quickstart.md
      - source/examples/tour.ipynb.md
      - from-cthreads-gpu.md
      - from-numba.md
      - from-prange.md
  - Guides:
      - functions.md
      - vocabulary.md
      - gradients.md
      - kernels.md
      - arrays.md
      - numbers.md
      - indexes.md
      - launch.md
      - arena.md
      - sync.md
      - best-practices.md
      - examples.md
      - gallery.md
      - errors.md
  - Going further:
      - math.md
      - subgroups.md
      - devices.md
      - tools.md
      - export.md
      - pytorch.md
      - dask.md
  - Libraries:
      - algorithms.md
      - lab.md
      - lattice.md
      - gauge-fields.md
      - hadrons.md
      - multigrid.md
      - distributed.md
      - pyqcu.md
  - Reference:
      - api.md
      - performance.md
      - source/benchmarks/README.md
  - Development:
      - architecture.md
      - dialect.md
      - instructions.md
      - contributing.md
      - testing.md
      - random-kernels.md
