"""Random people over several generations: their parents, marriages and names."""

from typing import NamedTuple

import numpy as np

_MARRIED = 0.8
_WOMEN = """ada alice amy ann beth carla clara cora dana diana edith ella emma eva faye fiona gina
    grace hana helen ida iris jane julia kate lena lily lucy maria maya mina nina nora olga paula
    rosa ruth sara tess vera""".split()  # noqa: SIM905
_MEN = """adam alan amir ben bob carl dan david emil eric felix frank fred glen hans henry hugo ian
    ivan jack joel karl leo liam luis mark max neil noah omar otto paul peter ravi rolf sam simon
    theo tom victor""".split()  # noqa: SIM905
_SURNAMES = """abbot adler baker bell brook chen clark cole costa diaz dunn evans fisher ford fox
    garcia gray hall hart hill holm ito jones kaya khan kim king lane lopez lund mason meyer moore
    nagy novak okafor park patel quinn reed rossi sato shaw silva stone turner vance ward weber
    young""".split()  # noqa: SIM905


class Population(NamedTuple):
    """People by number.

    Attributes:
        male: `[people]`.
        couples: `[couples, 2]`, a wife and her husband.
        born_to: `[people]`, the couple who are each one's parents, or −1 for a founder.
        names: all different.
    """

    male: np.ndarray
    couples: np.ndarray
    born_to: np.ndarray
    names: list[str]


def populate(num_people: int, generations: int, rng: np.random.Generator) -> Population:
    """Generations of equal size, each of at least four. Children take their father's surname."""
    male = np.arange(num_people) % 2 == 1
    born_to = np.full(num_people, -1)
    surname = rng.permutation(num_people) % len(_SURNAMES)
    founders, *later = np.array_split(np.arange(num_people), generations)
    couples = newest = _pair_off(founders, male, 1.0, rng)
    for people in later:
        parents = np.arange(len(couples) - len(newest), len(couples))
        newest = newest[:0]
        while len(newest) < 2:  # The children of a single couple would have no one to marry.
            born_to[people] = rng.choice(parents, len(people))
            pairs = _pair_off(people, male, _MARRIED, rng)
            newest = pairs[born_to[pairs[:, 0]] != born_to[pairs[:, 1]]]
        surname[people] = surname[couples[born_to[people], 1]]
        couples = np.concatenate([couples, newest])
    return Population(male, couples, born_to, _names(male, surname, rng))


def _pair_off(
    people: np.ndarray, male: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Random pairs `[pairs, 2]` of a woman and a man, from about `share` of `people` `[n]`."""
    women, men = (rng.permutation(people[male[people] == sex]) for sex in (False, True))
    size = round(share * min(len(women), len(men)))
    return np.stack([women[:size], men[:size]], axis=1)


def _names(male: np.ndarray, surname: np.ndarray, rng: np.random.Generator) -> list[str]:
    """A name for each of `male` and `surname`, both `[people]`; numbered once they run out."""
    first_names = {
        (sex, family): rng.permutation(pool).tolist()
        for sex, pool in enumerate((_WOMEN, _MEN))
        for family in range(len(_SURNAMES))
    }
    used = dict.fromkeys(first_names, 0)
    names = []
    for group in zip(male.tolist(), surname.tolist(), strict=True):
        lap, position = divmod(used[group], len(first_names[group]))
        used[group] += 1
        suffix = f"_{lap + 1}" if lap else ""
        names.append(f"{first_names[group][position]}_{_SURNAMES[group[1]]}{suffix}")
    return names
