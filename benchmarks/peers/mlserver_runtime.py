"""MLServer."""

import joblib
from mlserver import MLModel
from mlserver.codecs import NumpyRequestCodec, PandasCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Bank(MLModel):
    async def load(self) -> bool:
        self.pipeline = joblib.load("pipeline.joblib")
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        probability = self.pipeline.predict_proba(PandasCodec.decode_request(payload))[:, 1]
        return NumpyRequestCodec.encode_response(self.name, probability)
