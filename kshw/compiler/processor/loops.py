"""Loop rerolling for scalar formulas: isomorphic chains of a stage become one loop."""

from collections import Counter
from typing import NamedTuple

from kshw.compiler.processor.codegen import CodeGenerator
from kshw.compiler.processor.instructions import Code, Instruction, Opcode, build_loop
from kshw.compiler.processor.layout import Bank
from kshw.compiler.processor.schedule import MIN_LOOP_COUNT, NodeChain, Stage
from kshw.tensor.loops import MAX_LOOP_STRIDE

_Pattern = tuple[tuple[int, int], ...]


class _LoopCandidate(NamedTuple):
    """Chains that differ only in addresses, which advance by one stride per chain."""

    chains: list[NodeChain]
    body: Code
    """The first chain's unrolled code."""
    strides: tuple[int, ...] = ()

    @property
    def addresses(self) -> list[int]:
        return [instruction.operand for instruction in self.body if instruction.is_indexed]

    @property
    def stencil(self) -> tuple[_Pattern, tuple[int, ...]]:
        """The opcodes and relative addresses, which are invariant under an address offset."""
        addresses = self.addresses
        return _get_pattern(self.body), tuple(address - addresses[0] for address in addresses)


def generate_stage(stage: Stage, generator: CodeGenerator) -> tuple[Bank, Code]:
    """Allocate the stage's bank, in an order that suits loops, and generate its code."""
    candidates = _find_candidates(stage.chains, generator)
    bank = generator.layout.allocate_bank(
        [chain[-1] for candidate in candidates for chain in candidate.chains], stage.history
    )
    code: Code = []
    address = bank.base
    for candidate in candidates:
        unrolled = [
            instruction
            for lane, chain in enumerate(candidate.chains, address)
            for instruction in [*generator.generate_compact(chain), Instruction(Opcode.STORE, lane)]
        ]
        loop_words = len(candidate.body) + 3 + 4 * candidate.strides.count(0)
        is_loop_shorter = len(candidate.chains) >= MIN_LOOP_COUNT and loop_words < len(unrolled)
        code += _generate_loop(candidate, address, generator) if is_loop_shorter else unrolled
        address += len(candidate.chains)
    return bank, code


def _find_candidates(chains: list[NodeChain], generator: CodeGenerator) -> list[_LoopCandidate]:
    """Return candidates ordered by read address, so that the next stage reads consecutively."""
    singles = [
        _LoopCandidate([chain], generator.generate_unrolled(chain) or []) for chain in chains
    ]
    stencils = Counter(single.stencil for single in singles)

    def get_sort_key(single: _LoopCandidate) -> tuple[object, ...]:
        """Stencils that share a pattern sort separately, since interleaving splits their loops."""
        pattern, offsets = single.stencil
        return pattern, offsets * (stencils[pattern, offsets] >= MIN_LOOP_COUNT), single.addresses

    candidates: list[_LoopCandidate] = []
    for single in sorted(singles, key=get_sort_key):
        strides = _infer_strides(candidates[-1], single) if candidates else None
        if strides is None:
            candidates.append(single)
        else:
            candidates[-1].chains.extend(single.chains)
            candidates[-1] = candidates[-1]._replace(strides=strides)
    return sorted(
        candidates, key=lambda candidate: generator.get_first_address(candidate.chains[0])
    )


def _get_pattern(body: Code) -> _Pattern:
    return tuple((i.opcode or 0, 0 if i.is_indexed else i.operand) for i in body)


def _infer_strides(candidate: _LoopCandidate, single: _LoopCandidate) -> tuple[int, ...] | None:
    """Return each address's stride, if `single` can be the next lane of `candidate`."""
    if not candidate.body or _get_pattern(candidate.body) != _get_pattern(single.body):
        return None
    offsets = [new - old for old, new in zip(candidate.addresses, single.addresses, strict=True)]
    step = min(max(1, max(offsets, default=0) // len(candidate.chains)), MAX_LOOP_STRIDE)
    strides = tuple(step * (offset > 0) for offset in offsets)
    is_affine = offsets == [stride * len(candidate.chains) for stride in strides]
    return strides if is_affine and candidate.strides in ((), strides) else None


def _generate_loop(candidate: _LoopCandidate, address: int, generator: CodeGenerator) -> Code:
    """Every address in a loop advances, so a word that all lanes read is first broadcast."""
    lane_count = len(candidate.chains)
    strides, stride = iter(candidate.strides), max([1, *candidate.strides])
    broadcast_bases: dict[int, int] = {}
    prologue: Code = []
    body: Code = []
    for instruction in candidate.body:
        if instruction.is_indexed and next(strides) == 0:
            shared = instruction.operand
            if shared not in broadcast_bases:
                broadcast_bases[shared] = generator.layout.allocate(lane_count * stride).start
                prologue.append(Instruction(Opcode.LOAD, shared))
                prologue += build_loop(
                    lane_count * stride, [Instruction(Opcode.STORE, broadcast_bases[shared])]
                )
            instruction = instruction._replace(operand=broadcast_bases[shared])
        body.append(instruction)
    return prologue + build_loop(
        lane_count, [*body, Instruction(Opcode.STORE, address)], mode=stride - 1
    )
