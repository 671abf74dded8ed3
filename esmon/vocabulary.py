"""What a series' name says about it. To teach esmon a name, add a word to a table here."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from esmon.settings import Mode

type Split = Literal["train", "val", "test"]
type Kind = Literal["loss", "score", "lr", "other"]


def listed(text: str) -> tuple[str, ...]:
    return tuple(text.split())


TRAIN = listed("train training trn tr learn rollout")
VALIDATION = listed(
    "val valid validation validate validating vld dev eval evaluation evaluate holdout heldout"
)
TEST = listed("test testing tst")
SPLITS = TRAIN + VALIDATION + TEST

LOSSES = listed("loss losses logloss l1 nll xent crossentropy ce bce cost divergence criterion huber logcosh")
LEARNING_RATES = listed("lr lrs learningrate")


class Score(NamedTuple):
    words: tuple[str, ...]  # the most telling first
    mode: Mode
    bounded: bool = False  # a fraction or a percentage
    headline: bool = True  # False: one side of a trade-off, which a useless model can max out


SCORES = (
    Score(listed("map ap miou dice dsc iou jaccard pq pck nds"), "max", bounded=True),
    Score(
        listed("f1 fscore fmeasure fbeta accuracy acc accuracies accs top1 aacc bacc exactmatch em"),
        "max",
        bounded=True,
    ),
    Score(
        listed("auc auroc rocauc aucroc auprc aupr prauc prc macc bleu sacrebleu rougel"), "max", bounded=True
    ),
    Score(listed("rougelsum rouge meteor chrf ndcg mrr"), "max", bounded=True),
    Score(listed("reward rew return returns psnr ssim cider sisdr sdr pesq stoi likelihood loglik"), "max"),
    Score(listed("mcc matthews kappa qwk r2 ccc spearman spearmanr pearson pearsonr correlation"), "max"),
    Score(
        listed("wer cer eer error err errors fid lpips nme mpjpe epe rmse mae mse mape smape rmsle msle"),
        "min",
    ),
    Score(listed("nmse nrmse perplexity ppl bpc bpd bpb brier hausdorff"), "min"),
    Score(listed("precision prec recall sensitivity specificity ar top5 hit success"), "max", True, False),
)
# Too costly to compute on training batches, so they are validation scores even with no split in the name.
EVALUATION_ONLY = listed("map ap ar pq nds bleu sacrebleu rouge rougel rougelsum meteor cider fid")

# Any of these makes a series a timing, a count or a figure about a metric, and not the metric itself.
NOT_A_METRIC = listed("""
    time runtime duration elapsed eta sec secs second seconds fps speed throughput memory mem num number
    count n support std stdev stddev var stderr sem ci norm grad gradient best min max gap diff delta ratio
    scale weight weights coeff threshold patience len length pos rank config hp hparam hparams
    distance dist inverse inv minus drop change baseline
""")
# One class, one term of a loss or one batch does not speak for a run.
PARTIAL = listed("class classwise perclass label category kl kld reg aux entropy disc discriminator")
PER_BATCH = listed("step batch iter iteration minibatch running")
# These say nothing about which figure is meant.
FILLER = listed("""
    epoch ep episode mean avg average total overall all metric metrics score scores value coef coefficient
    index rate macro micro weighted balanced binary categorical sparse multi multiclass absolute squared
    root log roc at neg negative ray tune coco bbox pascal voc set data logs history result results
    progress scalars stats summary trainer state
""")
# Spellings that word-splitting would tear apart, or that mean another word.
_PHRASES = {
    r"learn(?:ing)?[\W_]?rate": "lr",
    r"(?<![0-9@.-])1 ?- ?(?=acc|dice|iou|auc|ssim|f1)": "minus",
    r"sem[\W_]seg": "semseg",
    r"v(loss|acc)(?![a-z])": r"val \1",
    r"(?:acc(?:uracy)?[\W_]?|prec[\W_]?|precision@|top[\W_]?)([15])(?![0-9])": r"top\1",
    r"per[\W_]epoch|(?<=\()B(?=\))": "",
    r"mean[\W_]class[\W_]acc(?:uracy)?": "macc",
    r"r[\W_]?(?:\^2|²|squared)": "r2",
    r"(?:m[\W_]?|mean[\W_])io[\W_]?u": "miou",
    r"average[\W_]?precision": "ap",
    r"m?ap[\W_]?(?:50[\W_]95|0?\.50?:0?\.95)": "map",
    r"cross[\W_]?entropy": "xent",
    r"exact[\W_]match": "exactmatch",
    r"f[\W_](score|measure|beta)": r"f\1",
    r"held[\W_]out|hold[\W_]out": "holdout",
    r"rouge[\W_]l\b": "rougel",
}
_SCORE_OF = {word: score for score in SCORES for word in score.words}
_PREFERENCE = {word: place for place, word in enumerate((*_SCORE_OF, *LOSSES))}
_SPLIT_WORDS = frozenset(SPLITS)
_MEASURES = frozenset((*LOSSES, *LEARNING_RATES, *_SCORE_OF))
_KNOWN = _MEASURES.union(SPLITS, FILLER)
_ANY_PHRASE = re.compile("|".join(_PHRASES), re.I)


class Role(NamedTuple):
    split: Split | None = None
    kind: Kind = "other"
    mode: Mode | None = None
    word: str | None = None  # the word that gave the kind
    qualifiers: tuple[str, ...] = ()  # the words left unexplained: a class, a head, a data set, a cut-off

    @property
    def score(self) -> Score | None:
        return _SCORE_OF[self.word] if self.kind == "score" and self.word else None

    @property
    def is_training(self) -> bool:
        """Logged by the training loop, as far as the name shows."""
        return self.split == "train" or (self.split is None and self.kind in ("loss", "lr"))

    @property
    def preference(self) -> int:
        return _PREFERENCE.get(self.word or "", 0)


@lru_cache(maxsize=1 << 16)
def role_of(name: str) -> Role:
    parts = [words_of(part) for part in name.split("/")]
    words = [word for part in parts for word in part]
    split = None if _SPLIT_WORDS.isdisjoint(words) else _split(parts)
    measures = sorted(_MEASURES.intersection(words), key=_precedence)
    if not measures or any(word in NOT_A_METRIC for word in words):
        return Role(split)

    word = measures[0]
    synonyms = _SCORE_OF[word].words if word in _SCORE_OF else LOSSES
    explained = {word, *synonyms, *SPLITS, *FILLER, "top1"}
    qualifiers = tuple(w for w in words if w not in explained)
    if word in LEARNING_RATES:
        return Role(split, "lr", None, word, qualifiers)
    mode: Mode = _SCORE_OF[word].mode if word in _SCORE_OF else "min"
    # `dice_loss` and `top1_err` say which way they go; `ce_acc` does not.
    rises = any(other in _SCORE_OF and _SCORE_OF[other].mode == "max" for other in measures)
    if mode == "min" and rises and word not in ("loss", "losses", "error", "err", "errors"):
        return Role(split)
    if "neg" in words or "negative" in words:
        # "neg_loss" mirrors the loss, but "loss_neg" may as well be the loss on negative pairs.
        after = words[words.index("neg" if "neg" in words else "negative") :]
        if word not in after:
            return Role(split)
        mode = "max" if mode == "min" else "min"
    return Role(split, "loss" if word in LOSSES else "score", mode, word, qualifiers)


@lru_cache(maxsize=1 << 16)
def split_named(name: str) -> Split | None:
    """The split, if the name says nothing else."""
    if name[-1:].isdigit():  # as with every folder of a sweep
        return None
    plain = all(word in SPLITS or word in FILLER for word in words_of(name))
    return role_of(name).split if plain else None


@lru_cache(maxsize=1 << 12)
def words_of(text: str) -> list[str]:
    """`valTop1Acc` and `val_top1/acc` both give val, top1, acc."""
    if _ANY_PHRASE.search(text):
        for phrase, word in _PHRASES.items():
            text = re.sub(rf"(?<![a-z])(?:{phrase})", f" {word} ", text, flags=re.I)
    return [word for chunk in re.findall(r"[^\W_]+", text) for word in _unglued(chunk)]


@lru_cache(maxsize=1 << 12)
def _unglued(chunk: str) -> list[str]:
    word = chunk.lower()
    if word in _KNOWN:
        return [word]
    if numbered := re.fullmatch(r"(\D+)(\d+)", chunk):
        return [*_unglued(numbered[1]), numbered[2]]
    for split in SPLITS:
        if word.startswith(split) and word[len(split) :] in _MEASURES:
            return [split, word[len(split) :]]
    humps = re.split(r"(?<=[a-z0-9])(?=[A-Z])", chunk, maxsplit=16)
    return [word] if len(humps) == 1 else [w for hump in humps for w in _unglued(hump)]


def _split(parts: list[list[str]]) -> Split | None:
    """Test wins anywhere. Else the last part decides: the HF Trainer files `val_loss` under `train/`."""
    folder, tag = parts[0], parts[-1]  # `add_scalars` names a folder by the tag and then the key
    if len(parts) == 2 and folder[: len(tag)] == tag and (split := _split([folder[len(tag) :]])):
        return split
    if any(word in TEST for part in parts for word in part):
        return "test"
    for part in reversed(parts):
        if any(word in TRAIN for word in part):
            return "train"
        if any(word in VALIDATION for word in part):
            return "val"
    return None


def _precedence(word: str) -> tuple[int, int, str]:
    """Which word says what a name is: `dice_loss` is a loss, `top1_err` an error, `top5_acc` top-5."""
    if word in _SCORE_OF:
        score = _SCORE_OF[word]
        return 1 if score.mode == "min" else 2 if not score.headline else 3, _PREFERENCE[word], word
    return (0 if word in LOSSES else 4), _PREFERENCE.get(word, 0), word
