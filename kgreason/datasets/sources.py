"""Where the benchmarks' files are, as `owner/repository/commit/path`, and their SHA-256."""

CONVE = "TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
GRAIL = "kkteru/grail/2a3dffa719518e7e6250e355a2fb37cd932de91e"
DISTILLATION = "rodrigo-castellano/KGE-Distillation/6f45b84a8a7a1ef20d430ff637360bc36a039619"
GROUNDERS = "rodrigo-castellano/keras_ns_grounders/66e4e55631bf88ae85946b2d883ccfd449fa9201"
BIMR = "THU-KEG/BIMR/981a5b9fdbcbfc24d5f20d336e9a377af20a593d"

SHA256: dict[str, str | None] = {
    f"{CONVE}/FB15k-237.tar.gz": "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
    f"{CONVE}/WN18RR.tar.gz": "1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060",
    f"{CONVE}/kinship.tar.gz": "a3cb9ca67213eb38133aebc12901195e283d844ebd59f1a6cbf2d4fa12ced4e6",
    f"{CONVE}/nations.tar.gz": "feb3e3e027103089934ea7dfb67d2048d8a43e65d6757a86f2e037acb66f640b",
    f"{CONVE}/umls.tar.gz": "26223aa91f0ec8db2324e0f489b9a4425e04d1d0df72ce5cfd62af4b91aee6fd",
    f"{GRAIL}/data/WN18RR_v1/test.txt": (
        "f1cb44e999e2540a0a614f4bb710c7f82a9304432ff37ce282749b56c66d0d20"
    ),
    f"{GRAIL}/data/WN18RR_v1/train.txt": (
        "4cc72d4fdcc8206e208e1f59f3c778be5de4a68cfe76776d15245b0d2c08d396"
    ),
    f"{GRAIL}/data/WN18RR_v1/valid.txt": (
        "5cebd29da8ada35ac73b6875329884cdf83943ddea454e9f70cc43b423ea479b"
    ),
    f"{GRAIL}/data/WN18RR_v1_ind/test.txt": (
        "6df8c00a2e0cf1a4b484ac638c081198926fcbc411ce2e12ccc79d432eead269"
    ),
    f"{GRAIL}/data/WN18RR_v1_ind/train.txt": (
        "7d1b73c5994e9aa816b34e33ee10707656803ba6b8a0f6066cae7ddc04f87553"
    ),
    f"{GRAIL}/data/WN18RR_v1_ind/valid.txt": (
        "cfa28b9d75dbab17ea82a9443a5bf8acb738e60267cc63f8a221b38967e1d238"
    ),
    f"{GRAIL}/data/fb237_v1/test.txt": (
        "130534f98bc3b9621bc866035098b132091e8bc749fbad327b5978f3d47f49f7"
    ),
    f"{GRAIL}/data/fb237_v1/train.txt": (
        "74ef3120fe38a22e5131064d23108b88a8d339496057fa8467d80dcda8f1cec1"
    ),
    f"{GRAIL}/data/fb237_v1/valid.txt": (
        "d4c2698d7dc36c0dc39ffb3d810caeafe530d779bf9f6451fac2027f41c2ff6d"
    ),
    f"{GRAIL}/data/fb237_v1_ind/test.txt": (
        "c79d39372be30a3864cfe5094b3022f38b57d88c351dbbfa2d9e7f3368ac23aa"
    ),
    f"{GRAIL}/data/fb237_v1_ind/train.txt": (
        "049829f7047ecf0e0bff0769efca31bc7f811f760c4ffcb20a5680f789b00c61"
    ),
    f"{GRAIL}/data/fb237_v1_ind/valid.txt": (
        "ac817123c4177ef46b08a3802380a355282b99d4283c43474c9dd91c082107dd"
    ),
    f"{DISTILLATION}/experiments/data/countries_s1/domain2constants.txt": (
        "a8e30d5b1d28448c90034632bdc660152726af873e86836762d5763c87907d67"
    ),
    f"{DISTILLATION}/experiments/data/countries_s1/rules.txt": (
        "c95b338f16593fdd199e71963f3ae907d7bbecf4b4537772e2da84144f8847d0"
    ),
    f"{DISTILLATION}/experiments/data/countries_s1/test.txt": (
        "33c4763f221baa2b46a13e6a86a9fb3e4452725bba4f803266a8498659f64676"
    ),
    f"{DISTILLATION}/experiments/data/countries_s1/train.txt": (
        "415e4ed1ca190393dac826ce322b29698779de13fb0e3b71e4f3ba3244ae1a27"
    ),
    f"{DISTILLATION}/experiments/data/countries_s1/valid.txt": (
        "04eeb755332287a44bce400cead4874978f07ae4888f317a533e18caacf86135"
    ),
    f"{DISTILLATION}/experiments/data/countries_s2/domain2constants.txt": (
        "a8e30d5b1d28448c90034632bdc660152726af873e86836762d5763c87907d67"
    ),
    f"{DISTILLATION}/experiments/data/countries_s2/rules.txt": (
        "fccc47086b5053ada700362bf00e67123aefc0df750220d3ad091f8ff4ca8b64"
    ),
    f"{DISTILLATION}/experiments/data/countries_s2/test.txt": (
        "242b39784f87a43400166d3cc00916fa347fd0fe2f1387b6bbc092093dcc052a"
    ),
    f"{DISTILLATION}/experiments/data/countries_s2/train.txt": (
        "b09be0beffc44e7b5de83a490cde052bc79eaf2c3bc835709fcf456f26c092a1"
    ),
    f"{DISTILLATION}/experiments/data/countries_s2/valid.txt": (
        "2780fdab0ceb0fb4ad939934250158c6921bff9fadf598f0facfe4ff2b8fe87e"
    ),
    f"{DISTILLATION}/experiments/data/countries_s3/domain2constants.txt": (
        "a8e30d5b1d28448c90034632bdc660152726af873e86836762d5763c87907d67"
    ),
    f"{DISTILLATION}/experiments/data/countries_s3/rules.txt": (
        "89cfea9d2ab7a4176d412846b2e579550544b8c27ab046959b37a20ce336eaac"
    ),
    f"{DISTILLATION}/experiments/data/countries_s3/test.txt": (
        "4e861e0e16452866d9a8a2fe21969e813b79eb2ff75e3aac157030343e7add53"
    ),
    f"{DISTILLATION}/experiments/data/countries_s3/train.txt": (
        "36d6589a3a3e0792d371d3abd70a2a07abcebf86c1481e95d0ca588105cac30c"
    ),
    f"{DISTILLATION}/experiments/data/countries_s3/valid.txt": (
        "e60ba9f47ce114327d06fba438b98ee5e131afaa33acd40521f583dd47eeb52f"
    ),
    f"{DISTILLATION}/experiments/data/wn18rr/rules.txt": (
        "60170ef01cb05722a5724510a2529a828b81529e0a1a62a923d5ce1a0ef3d394"
    ),
    f"{GROUNDERS}/experiments/data/kinship_family/rules_amie.txt": (
        "ee506416cca5e303f07f49f4767d42b64d62a7f5a367d3ee346bef5e832023b0"
    ),
    f"{GROUNDERS}/experiments/data/kinship_family/test.txt": (
        "6add760c6cb03518c79a30096f20285fae5255aec87595e53ef944ffc3555371"
    ),
    f"{GROUNDERS}/experiments/data/kinship_family/train.txt": (
        "f46eaabd973e70ea2e25928a05453aea60e330fc5f5f57766c9f0dca75632303"
    ),
    f"{GROUNDERS}/experiments/data/kinship_family/valid.txt": (
        "21a9c3515e77df4fc139f020003c93bf30a25cc8fc1df67d1b6b6994c50cd7ba"
    ),
    f"{BIMR}/WD15K.zip": None,  # Not known; the archive's own CRCs are the only check.
}
