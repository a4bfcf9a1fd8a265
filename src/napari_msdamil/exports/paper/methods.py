"""A paper's methods, from what a model and its validations recorded. Citations are written as [@name]."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.splits import TRAIN
from napari_msdamil.core.wording import percent
from napari_msdamil.encoding.imported.kinds import is_imported, kinds_in
from napari_msdamil.encoding.table import row_named
from napari_msdamil.evaluation.metrics.intervals import CROSSED
from napari_msdamil.evaluation.metrics.patients import RESAMPLES
from napari_msdamil.evaluation.metrics.summary import Figures
from napari_msdamil.evaluation.metrics.survival import CROSSED_GROUPS
from napari_msdamil.exports.paper.sources import Sources, Validation, learnt_from
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.models.facts import OWN_SEGMENTER

REFERENCES = {
    "hashimoto": "Hashimoto N, Fukushima D, Koga R, et al. Multi-scale domain-adversarial multiple-instance "
    "CNN for cancer subtype classification with unannotated histopathological images. CVPR 2020.",
    "yang": "Yang Y, Li F, Wei Y, et al. Experts' cognition-driven ensemble deep learning for external "
    "validation of predicting pathological complete response to neoadjuvant chemotherapy from histological "
    "images in breast cancer.",
    "ilse": "Ilse M, Tomczak JM, Welling M. Attention-based deep multiple instance learning. ICML 2018; "
    "PMLR 80:2127-2136.",
    "dinov2": "Oquab M, Darcet T, Moutakanni T, et al. DINOv2: learning robust visual features without "
    "supervision. arXiv:2304.07193, 2023.",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187-220.",
    "harrell": "Harrell FE, Califf RM, Pryor DB, et al. Evaluating the yield of medical tests. JAMA "
    "1982;247:2543-2546.",
    "torch": "Paszke A, Gross S, Massa F, et al. PyTorch: an imperative style, high-performance deep "
    "learning library. NeurIPS 2019.",
    "timm": "Wightman R. PyTorch Image Models. 2019. doi:10.5281/zenodo.4414861.",
    "scikit-learn": "Pedregosa F, Varoquaux G, Gramfort A, et al. Scikit-learn: machine learning in Python. "
    "JMLR 2011;12:2825-2830.",
    "scipy": "Virtanen P, Gommers R, Oliphant TE, et al. SciPy 1.0: fundamental algorithms for scientific "
    "computing in Python. Nat Methods 2020;17:261-272.",
}
HEADS = {
    "ridge": "a ridge regression from each patch's features to its slide's label",
    "network": "a neural network",
}
POOLINGS = {
    "mean": "the mean of its patches' scores",
    "log-mean": "the geometric mean of its patches' probabilities",
    "attention": "a mean of its patches weighted by attention",
}
METRICS = {
    "classification": "the area under the ROC curve (AUC), accuracy, sensitivity and specificity",
    "regression": "Spearman's and Pearson's correlation and the mean absolute error",
    "survival": "Harrell's C-index [@harrell], Kaplan-Meier curves and the log-rank test",
}


def methods(sources: Sources) -> tuple[list[str], list[str]]:
    """Return the paragraphs, and the references in the order of their numbers."""
    references = dict(REFERENCES)
    if row := row_named(sources.facts.encoder["name"]):
        references["weights"] = f"{row.repo} ({row.licence}). https://huggingface.co/{row.repo}"
    parts = [
        [*_cohort(sources), *_patches(sources), *_model(sources)],
        [*_assessment(sources), *_decisions(sources)],
        *(_validation(sources, each) for each in sources.validations),
        [_software(sources)],
    ]
    cited: dict[str, int] = {}

    def number(match: re.Match[str]) -> str:
        return f"[{cited.setdefault(match[1], len(cited) + 1)}]" if match[1] in references else match[0]

    paragraphs = [re.sub(r"\[@([\w-]+)\]", number, " ".join(sentences)) for sentences in parts]
    return [re.sub(r"(?<=\d)\] \[(?=\d)", ", ", each) for each in paragraphs], [
        references[name] for name in cited
    ]


def _cohort(sources: Sources) -> Iterator[str]:
    task = sources.task
    slides = len(learnt_from(sources.facts))
    whom = f"{slides:,} slides"
    if len(sources.cases) == slides:
        whom += f" of {len(set(map(patient_key, sources.cases))):,} patients"
        sites = len({case.site for case in sources.cases if case.site})
        whom += f" from {sites} sites" * (sites > 1)
    aims = {
        "classification": f"tell {_listed(task.outputs)} apart, with each class weighted equally",
        "regression": f"predict {task.title}",
        "survival": f"predict {task.title} as a risk, the log hazard ratio of a Cox model [@cox]",
    }
    draft = " draft" * sources.facts.resolved().draft
    yield f"A{draft} model was trained on {whom}, from the slides' labels alone, to {aims[task.name]}."
    if corrected := sources.held_out.get("corrected"):
        yield _corrected(corrected)


def _patches(sources: Sources) -> Iterator[str]:
    settings = sources.facts.resolved()
    name = sources.facts.encoder["name"]
    if is_imported(name):
        kinds = [kind for scale, kind in kinds_in(name).items() if scale in settings.scales]
        yield f"Each patch was described by precomputed features ({'; '.join(map(str, kinds))})."
    else:
        scales = [f"{magnification(scale)} ({scale:g} µm/px)" for scale in settings.scales]
        clean = ", leaving out any that showed pen ink or removed tissue" * settings.clean_patches
        size = f"{settings.patch_size} px at {_listed(scales)}"
        yield f"Tissue was detected and cut into patches of {size}{clean}."
        if settings.normalise:
            yield "Each slide's colour was normalised by an affine map of RGB."
        yield _encoder(name, settings)
    for aspect, verb in (("regions", "The patches covered"), ("masks", "Tumor and stroma were taken from")):
        counts = sources.facts.treatment.get(aspect, {})
        if counts and list(counts) != ["all tissue"]:
            yield f"{verb} {_listed([f'{kind} on {count:,} slides' for kind, count in counts.items()])}."
    for note in sources.facts.notes:
        if note.startswith(OWN_SEGMENTER):
            yield "The segmenter had been adapted to this study." + note.removeprefix(OWN_SEGMENTER)
    if rules := len(settings.ignore or ()):
        names = f" ({_listed(sources.ignored)})" if sources.ignored else ""
        yield (
            f"Tissue of {rules} pattern{'s' * (rules > 1)}{names} was left out of training and prediction. "
            "That choice was made on the training cohort, whose figures may therefore be optimistic."
        )
    views = f", and {settings.augment} augmented view{'s' * (settings.augment > 1)} of each slide"
    sample = f"up to {settings.regions:,} patches a slide at each scale"
    yield f"Training used {sample}{views * bool(settings.augment)}."


def _encoder(name: str, settings: Resolved) -> str:
    row = row_named(name)
    details = [f"the first {row.blocks} blocks of {row.architecture}"] if row and row.blocks else []
    details += [f"read at stage {settings.stage}"] * (settings.stage is not None)
    cited = f"{name} ({', '.join(details)})" if details else name
    cited += " [@dinov2]" * bool(row and "dinov2" in row.repo and not row.pathology) + " [@weights]" * bool(
        row
    )
    if not settings.trains_encoder:
        return f"The patches were encoded by the pretrained, frozen network {cited}."
    part = f"its last {settings.finetune} stages" if settings.finetune else "all its weights"
    return f"The patches were encoded by {cited}, with {part} trained for {settings.epochs} epochs."


def _model(sources: Sources) -> Iterator[str]:
    facts = sources.facts
    settings = facts.resolved()
    recipe = settings.recipe
    folds = [tuple(fold) for member in facts.members for fold in facts.heads_of(member)]
    heads = [
        f"{'the mean of ' * (len(names) > 1)}{_listed([HEADS[name] for name in names])}"
        + f" in {count} of {len(folds)} fits" * (count < len(folds))
        for names, count in Counter(folds).most_common()
    ]
    pooling = POOLINGS.get(recipe.pooling, f"pooled by the rule {recipe.pooling}")
    yield f"The head was {_listed(heads)}, and a slide's score was {pooling}."
    if recipe.pooling == "attention" and any("ridge" in names for names in folds):
        yield (
            "The ridge's attention is a fixed function of its output: it draws on MS-DA-MIL [@hashimoto], "
            "but is not that paper's network."
        )
    if recipe.pooling == "attention" and any("network" in names for names in folds):
        paper = "MS-DA-MIL [@hashimoto]" if recipe.adversary else "Ilse et al. [@ilse]"
        yield f"The network learnt its attention, after {paper}."
    alphas = [alpha for member in facts.members for alpha in member.alphas]
    if recipe.adversary and (used := list(filter(None, alphas))):
        strength = " or ".join(f"{alpha:g}" for alpha in sorted(set(used)))
        some = f"; validation kept it in {len(used)} of {len(alphas)} fits" * (len(used) < len(alphas))
        yield f"An adversarial penalty (α {strength}) served to hide the {settings.domain}{some}."
    if len(facts.members) > 1:
        weights = _listed([f"{each.view} (weight {each.weight:.2f})" for each in facts.members])
        yield f"Separate models of {weights} were averaged, after ECDEDL [@yang]."
    elif recipe.near_tumor:
        view = facts.members[0].view.replace("whole", "tissue near tumor")
        yield f"It saw only {view}, after ECDEDL [@yang]."


def _assessment(sources: Sources) -> Iterator[str]:
    facts = sources.facts
    figures = sources.held_out
    folds = facts.resolved().folds
    splits = {item.get("split", "") for item in learnt_from(facts).values()}
    unit = "site" if figures.get("new_sites") else "patient"
    is_crossed = TRAIN not in splits and not sources.facts.is_adapted
    if sources.facts.is_adapted:
        yield (
            f"Its probabilities were then recalibrated on {facts.held_out['patients']} patients of a new "
            "site, and assessed with each of them left out in turn."
        )
    elif not figures:
        yield "Its folds share patients, so it has no held-out figures from the training cohort."
    elif is_crossed:
        design = f"{folds} given splits" if " " in "".join(splits) else f"{folds}-fold cross-validation"
        yield f"It was assessed by {design}, with all slides of a {unit} kept together."
    else:
        yield f"It was assessed on a fixed test set of {figures['patients']:,} patients" + (
            " from other sites." if unit == "site" else "."
        )
    if figures and not sources.facts.is_adapted:
        seed = facts.resolved().seed
        yield f"No test patient took part in fitting or tuning the model that scored them (seed {seed})."
    if "left_out_sites" in figures:
        yield "For the figure at unseen hospitals, training was repeated with whole sites held out."
    if len(facts.folds) > 1:
        yield f"The final model is the mean of the {len(facts.folds)} folds' models."
    elif TRAIN not in splits:
        yield "The final model is that of the first fold."
    yield f"Performance was measured by {METRICS[sources.task.name]}."
    if figures:
        widened = f", widened by a factor of {CROSSED:.2f} for cross-validation" * (
            is_crossed and bool(facts.versions)
        )
        yield f"95% intervals come from {_bootstrap(figures)}{widened}."
    if figures.get("log_rank_p") is not None and is_crossed:
        yield (
            "In cross-validation, where patients help to score each other, the log-rank statistic was "
            + (
                f"divided by {CROSSED_GROUPS:.2f}."
                if facts.versions
                else "not corrected, so its p is too small."
            )
        )


def _decisions(sources: Sources) -> Iterator[str]:
    recorded = sources.task.recorded()
    cutoff = sources.task.cutoff
    if sources.facts.resolved().one_slide_per_patient:
        yield "Slides without a patient ID were taken to be of different patients."
    if recorded.get("patient_rule") == "any":
        yield f"A patient counted as {recorded['positive']} if any of their slides did."
    else:
        yield "A patient counted once for each of their labels, with the mean of those slides' scores."
    if sensitivity := recorded.get("sensitivity"):
        yield (
            f"The final model calls {recorded['positive']} from a probability of {percent(cutoff)}, chosen "
            f"on validation scores for a sensitivity of {100 * sensitivity:g}%."
        )
    elif cutoff is not None:
        yield f"Risks above the training patients' median ({cutoff:+z.2f} in the final model) were high."
    elif sources.task.classes:
        yield "The prediction was the most probable class."


def _validation(sources: Sources, validation: Validation) -> list[str]:
    figures = validation.figures
    sites = f" from {figures.get('site_count')} other site{'s' * (figures.get('site_count') != 1)}"
    slope = {"classification": "log-odds", "regression": "prediction", "survival": "risk"}[sources.task.name]
    sentences = [
        f"The final model was applied unchanged to the external cohort ({validation.name}): "
        f"{figures['slides']:,} slides of {figures['patients']:,} patients"
        f"{sites * bool(figures.get('new_sites'))}, with intervals from {_bootstrap(figures)}.",
        "No slide was in the training cohort"
        + (
            ", but not all patient IDs could be compared."
            if validation.facts["unchecked"]
            else ", nor any patient ID."
        ),
        f"Calibration was assessed by the slope of the outcome on the {slope}"
        + (" and by the Brier score." if sources.task.classes else "."),
    ]
    if figures["corrected"]:
        sentences.append(_corrected(figures["corrected"]))
    added = figures.get("added_value", {})
    if tests := [each for each in added.get("tests", ()) if "p" in each]:
        names = " or the ".join(dict.fromkeys(each["test"] for each in tests))
        sentences.append(
            f"In the {added['patients']:,} patients with complete data, a {tests[0]['regression']} on "
            f"{_listed(added['columns'])} was compared with one that added the model's score, by the {names}"
            f"{', for each class against the rest' * (len(tests) > 1)}. The discrimination of both was "
            "measured on those same patients."
        )
    sentences.append("The intervals of slopes and of other regression coefficients are Wald's.")
    if validation.facts["versions"] != sources.facts.versions:
        sentences.append(f"This validation ran with {_versions(sources, validation.facts['versions'])}.")
    return sentences


def _software(sources: Sources) -> str:
    if not sources.facts.versions:
        return "The model was trained with a release of napari-msdamil that did not record its version."
    return f"The software was {_versions(sources, sources.facts.versions)}."


def _versions(sources: Sources, versions: Mapping[str, str]) -> str:
    titles = {"torch": "PyTorch", "scipy": "SciPy", "numpy": "NumPy"}
    return _listed(
        [
            f"{titles.get(name, name)} {number}" + f" [@{name}]" * (name in REFERENCES)
            for name, number in versions.items()
            if name != "timm" or not is_imported(sources.facts.encoder["name"])
        ]
    )


def _bootstrap(figures: Figures) -> str:
    return f"{RESAMPLES:,} bootstrap resamples of {figures.get('resampled', 'patients')}"


def _corrected(count: int) -> str:
    return f"{count} label{' was' if count == 1 else 's were'} corrected after predictions had been seen."


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
