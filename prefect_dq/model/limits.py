"""The sizes past which input is refused. docs/limits.md lists them for users."""

CONFIG_FILE_BYTES = 32 * 2**20
CONFIG_NESTING = 64
CONFIG_NODES = 2_000_000  # counted with YAML aliases expanded
CONDITION_CHARACTERS = 100_000
CONDITION_NESTING = 50
COMPUTED_INTEGER = 10**36  # which leaves room for sums in 128 bits
PARAMETER_EXPRESSION_CHARACTERS = 1_000
REGEX_SECONDS = 1.0  # for one value, in an engine that backtracks
DECOMPRESSED_BYTES = 64 * 2**30
DECOMPRESSION_RATIO = 300  # tables shrink 3 to 50 times, and bombs 1,000 times or more
DECOMPRESSED_BYTES_AT_ANY_RATIO = 256 * 2**20
SPARSE_CELLS = 5_000_000  # rows times columns of a sheet or of JSON, however few of them hold a value
CELLS_FOR_EACH_VALUE = 100  # past that
PARTITIONS = 20_000
LISTED_KEY_VALUES = 10_000  # in the queries of a split, for a foreign key that the database cannot join
COMPARED_ROWS = 1_000_000  # on each side of a comparison between two queries
SPOILT_ROWS = 250_000  # in a partition that a backtest fetches to plant faults in
