PYTHON ?= python3
BIN := .venv/bin

SERVERS := .servers/mysql/.ready .servers/trino/.ready .servers/fakesnow/.ready .servers/bqemulator/.ready
SERVERS += .servers/azurite/.ready .servers/gcs/.ready

.PHONY: demo test test-slow test-back-ends back-ends lint bench old-gx lowest
demo: .venv/.with-core  ## Run the main flow on good and on bad data
	$(BIN)/prefect-dq demo

test: .venv/.with-dev  ## Tests that need a server which is not installed are skipped
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not back_end and not slow"

test-slow: .venv/.with-dev  ## Whole flows, the docs' examples, plain GX beside us, and the shared cases on more sources
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "slow and not back_end"

test-back-ends: .venv/.with-back-ends  ## Spark, warehouses, lake tables and other clouds, on what `make back-ends` has installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m back_end

back-ends: $(SERVERS)  ## Needs micromamba and npm

lint: .venv/.with-back-ends
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-back-ends .venv/.with-bench .servers/datacompy/.ready .servers/peers/.ready  ## Print the table of docs/performance.md
	$(BIN)/python -m compileall -q prefect_dq
	$(BIN)/python -m benchmarks $(ONLY)

lowest: .servers/lowest/.ready  ## The tests that lean most on libraries, on the lowest version of each
	.servers/lowest/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not back_end" -k "not spark and not equals_gx" tests/*/test_*_seam.py tests/sources/test_cases.py \
		tests/engine tests/data/test_reading.py tests/data/test_delimited.py tests/data/test_files.py tests/notify \
		tests/cli tests/tasks/test_validating_tasks.py

old-gx: .servers/old-gx/.ready  ## GX 0.18, for the test that it still reads a project that we have run

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out core,$*),[$*])"
	touch $@

.servers/lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(PYTHON) .ci/lowest.py > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/constraints.txt --editable ".[dev]"
	touch $@

.servers/old-gx/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile "great-expectations==0.18.22" "pandas<2.3"
	touch $@

.servers/datacompy/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "datacompy==1.1.0"
	touch $@

.servers/peers/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "kontra==0.15.0" "cuallee==0.15.4" "soda-duckdb==4.28.0" pandas
	touch $@

.servers/mysql/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge "mysql-server=8.4"
	touch $@

.servers/trino/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge trino-server
	touch $@

.servers/fakesnow/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "fakesnow[server]==0.12.1" "snowflake-connector-python<5"
	touch $@

.servers/bqemulator/.ready:  # It would download DuckDB's spatial extension unless that is in its home
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --upgrade pip  # an old one finds no version of its beta dependencies
	$(@D)/bin/python -m pip install --quiet bqemulator==1.4.0 duckdb==1.5.5 duckdb-extensions duckdb-extension-spatial==1.5.5 numpy
	HOME=$(abspath $(@D)) $(@D)/bin/python -c "import duckdb_extensions; duckdb_extensions.import_extension('spatial')"
	touch $@

.servers/azurite/.ready:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) azurite@3.35.0
	touch $@

.servers/gcs/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet gcp-storage-emulator==2026.7.19
	touch $@
