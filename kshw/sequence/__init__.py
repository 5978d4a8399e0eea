"""Phrase recognition: JSGF grammars, the chart parser and the on-chip decoder's automaton."""

from kshw.sequence.automaton import attach_automaton
from kshw.sequence.jsgf import parse_grammar
from kshw.sequence.language import Language, load_language
from kshw.sequence.parses import Node, Parse, Phrase, Word
from kshw.sequence.reports import decode_reports

__all__ = [
    "Language",
    "Node",
    "Parse",
    "Phrase",
    "Word",
    "attach_automaton",
    "decode_reports",
    "load_language",
    "parse_grammar",
]
