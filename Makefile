PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/ready-%: .venv/ready
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: .venv/ready
	mkdir -p demo
	$(BIN)/sojourn simulate examples/co2.toml --length 8640 --seed 1 --output demo/co2.csv
	$(BIN)/sojourn fit demo/co2.csv --emission "Normal('log(co2 - 350)', ar=1)" --states 2-5 --time time \
		--stay "cyclic(time, period='1D', df=4)" --save demo/model.json --report demo/report.html

test: .venv/ready-test
	$(BIN)/pytest --quiet --numprocesses 2

lint: .venv/ready-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/ready-benchmark
	$(BIN)/python -m benchmarks
