"""What a load refuses before it writes anything. The manual states the same numbers."""

MAX_KEY_BYTES = 4000  # Neo4j's range index holds about 8 kB, and one longer key fails a whole transaction
MAX_NAME_CHARACTERS = 1000  # of a relationship type, label or property key
MAX_TYPES = 65_000  # the Community store holds 65,536, and the plugin needs a few
MAX_RECORD_BYTES = 16 * 2**20  # a line, a cell or an RDF term
MAX_ENTITY_BYTES = 256 * 2**20  # one Wikidata entity, or a JSON document that is not laid out in lines
MAX_NESTING = 32  # triples within triples
MAX_JSON_NESTING = 200
MAX_DEPTH = 10_000  # Turtle's brackets and XML's elements; a list that is written out nests once an item
MAX_ENTITY_VALUES = 5_000_000  # in one Wikidata entity: a value of three bytes takes fifty times that in memory
MAX_DOCUMENT_VALUES = 10_000_000  # in a Wikidata document that is not laid out in lines
MAX_CONTEXT_BYTES = 256 * 2**20  # of JSON-LD contexts, counted each time that a document names them
MAX_READER_BYTES = 2 * 2**30  # the memory of the process that reads files for the engine
