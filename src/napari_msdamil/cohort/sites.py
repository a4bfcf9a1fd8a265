"""Sites as folds keep them together."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key

ENOUGH_SITES = 5
"""With so many in each class, five folds can each hold some out, and a bootstrap can redraw them."""


def site_groups(cases: Sequence[Case]) -> list[str]:
    """Return each case's site. Sites that share a patient are one, and so are all patients without a site."""
    of_patient: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        of_patient[patient_key(case)].update(filter(None, [case.site]))
    joined: dict[str, set[str]] = {}
    for sites in of_patient.values():
        if len(sites) > 1:
            group = sites.union(*(joined.get(site, ()) for site in sites))
            joined |= dict.fromkeys(group, group)
    first = [min(of_patient[patient_key(case)], default="") for case in cases]
    return [min(joined.get(site, [site])) for site in first]


def count_sites(cases: Sequence[Case]) -> int:
    """Return the number of named sites that share no patient."""
    return len(set(site_groups(cases)) - {""})


def has_enough_sites(cases: Sequence[Case]) -> bool:
    """Whether each label occurs at five or more sites."""
    sites = defaultdict(set)
    for case, site in zip(cases, site_groups(cases), strict=True):
        sites[case.label].add(site)
    return all(len(each - {""}) >= ENOUGH_SITES for each in sites.values())


def deal_groups(
    groups: Sequence[str], strata: np.ndarray, weights: np.ndarray, parts: int, seed: int
) -> np.ndarray:
    """Return each item's part, which is the same for all of a group. No part stays empty.

    Large groups come first, in an order that varies with the seed. Each joins the part that so far has least
    of the strata that the group brings.
    """
    names, group = np.unique(groups, return_inverse=True)
    shares = np.zeros((len(names), strata.max() + 1))
    np.add.at(shares, (group, strata), weights)
    shares /= np.maximum(shares.sum(axis=0), 1e-12)
    sizes = shares.max(axis=1) * np.random.default_rng(seed).uniform(0.5, 1, len(names))
    held = np.zeros((parts, shares.shape[1]))
    part = np.empty(len(names), int)
    for each in np.argsort(-sizes):
        part[each] = np.lexsort((held.sum(axis=1), held @ shares[each]))[0]
        held[part[each]] += shares[each]
    return part[group]
