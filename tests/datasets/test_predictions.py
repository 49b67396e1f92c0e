import mlflow.pyfunc
import numpy as np
import pytest

from eigenline.datasets.references.promotion import promote
from eigenline.tracking.tracker import Tracker
from eigenline.words import shown
from tests.datasets.test_datasets import Site
from tests.support import factor_table, output


def test_nights_predict_and_promotion_fits_the_learner_again(flows, tmp_path):
    from prefect import get_client

    site, table = Site(flows, tmp_path), factor_table(300)
    table["y"] = np.where(table["x0"] > 0, 7, 3)
    later = table[150:].assign(y=lambda rows: 10 - rows["y"])  # the classes have changed places
    site.in_prefect = True
    site.define(target="y")
    first, second = site.nightly(table[:150], later)
    assert first["prediction"]["in_sample"]
    predicted, found = output(second, "scores.parquet")["prediction"].to_numpy(), second["prediction"]
    assert found["scores"]["accuracy"] == pytest.approx(np.mean(predicted == later["y"]))
    assert found["scores"]["accuracy"] < 0.2 < 0.8 < found["held_out"]["accuracy"]

    client = Tracker(name := site.store.name).client
    logged = client.get_run(second["mlflow_run_id"]).data.metrics
    assert logged["prediction_accuracy"] == found["scores"]["accuracy"]
    headline = client.get_run(first["mlflow_run_id"]).data.tags["verdict"]
    assert headline.startswith(f"accuracy {shown('accuracy', first['prediction']['held_out']['accuracy'])}")
    with get_client(sync_client=True) as prefect:
        assert prefect.read_flow_run(first["flow_run_id"]).state.message == headline
    version = client.get_model_version_by_alias(name, "reference").version
    served = mlflow.pyfunc.load_model(client.get_model_version_download_uri(name, version))
    assert served.predict(later)["prediction"].tolist() == predicted.tolist()

    promoted = promote(site.store, site.store.ledger(), [2], site.store.read().settings())
    outputs = promoted.output.of(later.drop(columns="y").to_numpy(), promoted.scaling)
    assert promoted.predictor.classes == [3, 7]
    assert np.mean(np.array([3, 7])[promoted.predict(outputs).values] == later["y"]) > 0.8
