version: "3"

tasks:
  setup:
    desc: Install dbt-ol, its extras, dbt and the development tools into .venv
    cmds: [uv sync]

  test:
    desc: Run the tests. `task test -- -m slow` runs the slow group
    cmds: ["uv run pytest -n 2 {{.CLI_ARGS}}"]

  lint:
    desc: Check style, types and the direction of imports
    cmds:
      - uv run ruff check .
      - uv run ruff format --check .
      - uv run mypy
      - uv run lint-imports

  bench:
    desc: Measure dbt-ol beside openlineage-dbt. `task bench AREA=catalog` measures another area
    cmds: ['uv run python -m scripts.bench.{{.AREA | default "wrapper"}} {{.CLI_ARGS}}']
