"""The protocol, as seen by a client that has only the websockets library."""

import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, get_ident

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile
from recordings import png, record
from serving import b64, bare_client, echo, obs, running, shot
from videos import number_in, picture
from websockets.exceptions import ConnectionClosed, InvalidStatus

from openwam import DatasetError
from openwam.deploy import PolicyServer, load_bundle, save_bundle
from openwam.deploy.messages import protocol_schema
from openwam.deploy.server import MAX_MESSAGE_BYTES, ObsValidationError

TOKEN = "a-token-of-sixteen"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Not normalized, so that `echo` can be read by eye. The right wrist's place is empty."""
    made = record(tmp_path_factory.mktemp("server") / "data", cameras=("head", "hand"))
    layout = {"multiview": True, "camera_layout": ["head", "hand", None], "height": 96}
    return load_bundle(save_bundle(made.config(normalize_mode=None, **layout), made.root))


@pytest.fixture(scope="module")
def ask(bundle):
    with running(echo, bundle) as server, bare_client(server.url) as ask:
        yield ask


def encoded(image, kind="PNG"):
    image.save(file := io.BytesIO(), kind)
    return b64(file.getvalue())


def head(text):
    return obs() | {"images": {"head_camera": text}}


def test_the_messages_field_for_field(ask):
    assert ask({"type": "ping"}) == {"type": "pong", "representation": "joint"}
    images = {"head_camera": shot(), "left_wrist_camera": None, "right_wrist_camera": None}
    for _ in range(2):
        assert ask({"type": "reset"}) == {"type": "reset_ack"}
        for step in range(10):
            reply = ask({"type": "obs", "images": images, "prompt": "go", "state": [step, 0.5]})
            assert 0 <= (latency := reply.pop("latency_ms")) == round(latency, 2)
            action = [step // 8 * 8, 0.5, step % 8]
            assert reply == {"type": "action", "action": action, "step": step + 1}


@pytest.mark.parametrize(
    ("message", "code", "text"),
    [
        ("{", "internal_error", "not JSON"),
        (b"\xff\xfe", "internal_error", "not JSON"),
        ("[" * 100_000, "internal_error", "not JSON"),
        (json.dumps([[]] * 20_000), "internal_error", "over 16384 values"),
        ("[1]", "internal_error", "JSON object"),
        ({"type": "act"}, "unknown_message_type", "'act'"),
        ({"type": ["obs"]}, "unknown_message_type", "Valid: obs"),
        ({"state": [0, 0]}, None, "head_camera"),
        (head(None), None, "head_camera"),
        (obs() | {"images": [shot()]}, None, "`images`"),
        (obs() | {"images": {"head_camera": shot(), "left_wrist": shot()}}, None, "left_wrist_c"),
        (obs() | {"images": {"head_camera": shot(), "left_wrist_camera": "é"}}, None, "left_wrist"),
        (head(""), None, "none of PNG"),
        (head(b64(picture(0).tobytes())), None, "none of PNG"),
        (head(b64(png(picture(0))[:-40])), None, "head_camera cannot be read"),
        (head(encoded(Image.new("I;16", (8, 8)))), None, "depth"),
        (head(encoded(Image.new("1", (5000, 4000)))), None, "4000x5000 is over the limit"),
        ({"images": {"head_camera": shot()}}, None, "is missing"),
        (obs([1, 2, 3]), None, "must hold 2 numbers"),
        (obs([1, float("nan")]), None, "`state.1`: Input should be a finite"),
        (obs([1, "2"]), None, "`state.1`"),
        (obs([1e39, 0]), None, "too large"),
        (obs([10**400, 0]), None, "state"),
        (obs(prompt=["go"]), None, "`prompt`"),
        (obs(prompt="g" * 9000), None, "8192"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("steps_before", [0, 1])
def test_a_bad_message_gets_an_error_and_costs_no_action(ask, steps_before, message, code, text):
    ask({"type": "reset"})
    for _ in range(steps_before):
        ask(obs())
    reply = ask(message)
    assert text in (said := reply.pop("message")) and len(said) < 400
    assert reply == {"type": "error", "code": code or "obs_validation_error"}
    assert ask(obs())["action"] == [0, 0, steps_before]


@given(st.data())
def test_a_damaged_picture_is_the_clients_error(ask, data):
    image = Image.fromarray(picture(5)[::4, ::4])
    image.save(file := io.BytesIO(), data.draw(st.sampled_from(["PNG", "JPEG", "WEBP", "BMP"])))
    damaged = bytearray(file.getvalue())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    ask({"type": "reset"})
    assert ask(head(b64(damaged))).get("code") in (None, "obs_validation_error")


def test_the_canvas(bundle):
    seen = []
    with PolicyServer(lambda o: seen.append(o) or echo(o), bundle, inference_horizon=1) as server:
        wrapped = "\r\n".join(shot(1)[at : at + 76] for at in range(0, len(shot(1)), 76))
        rgba = encoded(Image.fromarray(picture(2)).convert("RGBA").resize((200, 100)))
        images = {"head_camera": wrapped, "left_wrist_camera": rgba, "right_wrist_camera": shot(3)}
        server.predict({"images": images, "state": [0, 0]})
        server.predict(obs(number=4))
        with pytest.raises(ObsValidationError):
            server.predict({})
    [full], [head_only] = (each["first_frame_image"] for each in seen)
    assert (full.size, full.mode) == ((96, 96), "RGB")
    assert [number_in(full.crop(box)) for box in ((0, 0, 96, 64), (0, 64, 48, 96))] == [1, 2]
    assert not np.asarray(full)[64:, 48:].any() and not np.asarray(head_only)[64:].any()


def test_a_buffered_step_decodes_no_pixels(ask, monkeypatch):
    loads, load = [], ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: loads.append(step) or load(self))
    ask({"type": "reset"})
    for step in range(10):
        assert ask(obs())["step"] == step + 1
    assert set(loads) == {0, 8}


def test_images_may_be_left_out_only_when_the_server_said_so(ask):
    ask({"type": "reset"})
    lean = {"state": [0, 0], "report_needs": True}
    assert ask(obs(report_needs=True))["needs_images"] is False
    assert ask(lean | {"prompt": "another"})["type"] == "error"
    assert [ask(lean)["needs_images"] for _ in range(7)] == [False] * 6 + [True]
    assert ask(lean)["type"] == "error"


def test_a_new_prompt_drops_the_buffer(ask):
    ask({"type": "reset"})
    ask(obs([1, 1], prompt="first"))
    assert ask(obs([2, 2], prompt="second"))["action"] == [2, 2, 0]


@pytest.mark.parametrize(
    ("options", "chunks"),
    [
        ({"inference_horizon": 3}, "000333666999"),
        ({"inference_horizon": 100}, "000000008888"),
        ({"inference_mode": "async"}, "000000006666"),
        ({"inference_mode": "async", "inference_horizon": 3}, "000222555888"),
        ({"inference_mode": "async", "inference_delay_steps": 50}, "000000001888"),
    ],
)
def test_each_action_is_for_its_own_step(bundle, options, chunks):
    """`chunks` has, for each step, the step whose observation its action was computed from."""
    with PolicyServer(echo, bundle, **options) as server:
        actions = [server.predict(obs([step, 0]))["action"] for step in range(12)]
    assert actions == [[int(start), 0, step - int(start)] for step, start in enumerate(chunks)]


class Gated:
    """A policy that waits for `gate` when the state's second number is 1."""

    def __init__(self):
        self.entered, self.gate, self.calls = Event(), Event(), []

    def __call__(self, observation):
        first, waits = observation["proprio"][0].tolist()
        self.calls.append(first)
        if waits:
            self.entered.set()
            assert self.gate.wait(20)
        return echo(observation)


def test_async_answers_while_the_policy_runs_and_a_reset_drops_its_work(bundle):
    policy = Gated()
    with (
        running(policy, bundle, inference_mode="async", inference_delay_steps=7) as server,
        bare_client(server.url) as running_one,
        bare_client(server.url) as queued_one,
    ):
        running_one(obs([1, 0])), queued_one(obs([2, 0]))
        assert running_one(obs([3, 1]))["action"] == [1, 0, 1]
        assert policy.entered.wait(20)
        assert queued_one(obs([4, 0]))["action"] == [2, 0, 1]
        running_one({"type": "reset"}), queued_one({"type": "reset"})
        policy.gate.set()
        assert running_one(obs([5, 0]))["action"] == [5, 0, 0]
    assert policy.calls == [1, 2, 3, 5]


def test_the_work_of_a_client_that_left_is_skipped(bundle):
    policy = Gated()
    with running(policy, bundle) as server, bare_client(server.url) as staying:
        staying.socket.send(json.dumps(obs([1, 1])))
        assert policy.entered.wait(20)
        with bare_client(server.url) as leaving:
            leaving.socket.send(json.dumps(obs([2, 0])))
        policy.gate.set()
        assert json.loads(staying.socket.recv(20))["action"] == [1, 1, 0]
        assert staying(obs([3, 0], prompt="next"))["action"] == [3, 0, 0]
    assert policy.calls == [1, 3]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_32_clients_that_drop_and_reset_get_only_their_own_actions(bundle, mode):
    def policy(observation):
        time.sleep(0.001)
        episode = observation["memory"].setdefault("episode", observation["proprio"][0, 0].item())
        shown = number_in(observation["first_frame_image"][0].crop((0, 0, 96, 64)))
        return [[episode, shown, observation["step"] + ahead] for ahead in range(4)]

    def evaluate(client):
        rng, answered = random.Random(client), 0
        for connection in range(2):
            with bare_client(server.url) as ask:
                for episode in (100 * client + 10 * connection + n for n in range(2)):
                    ask({"type": "reset"})
                    message = obs([episode, 0], episode)
                    for step in range(rng.randint(1, 9)):
                        assert ask(message)["action"] == [episode, episode, step]
                        answered += 1
                ask.socket.send(json.dumps(message | {"prompt": "Run the policy."}))
                ask.socket.close_socket()
        return answered

    with running(policy, bundle, inference_mode=mode) as server, ThreadPoolExecutor(32) as pool:
        assert sum(pool.map(evaluate, range(32))) > 500


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (RuntimeError("out of memory"), "RuntimeError: out of memory"),
        (SystemExit(1), "SystemExit"),
        (OSError("no file caf\udce9"), "no file caf"),
        (np.full((8, 3), np.nan), "NaN"),
        (np.zeros((8, 4)), "[steps, 3]"),
        (np.zeros((0, 3)), "[0, 3]"),
        (np.zeros((2, 8, 3)), "[2, 8, 3]"),
        (None, "NoneType"),
        ({"video": 0}, "[steps, 3]"),
    ],
)
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_failing_policy_gets_an_error_and_the_episode_goes_on(bundle, mode, result, text, caplog):
    caplog.set_level("CRITICAL")  # pytest-xdist cannot report a log that holds half a character.
    results = [np.ones((2, 3)), result, np.full((2, 3), 5)]

    def policy(_):
        if isinstance(next_result := results.pop(0), BaseException):
            raise next_result
        return next_result

    with running(policy, bundle, inference_mode=mode) as server, bare_client(server.url) as ask:
        *_, error, after = (ask(obs()) for _ in range(4))
    assert error["code"] == "internal_error" and text in error["message"]
    assert (after["action"], after["step"]) == ([5, 5, 5], 3)


@pytest.mark.parametrize(
    "result",
    [
        torch.tensor([[[1, 2, 3.0]]], dtype=torch.bfloat16, requires_grad=True),
        {"actions": [[1, 2, 3]]},
        np.array([1, 2, 3], np.float32),
    ],
)
def test_the_forms_of_a_chunk(bundle, result):
    with PolicyServer(lambda _: result, bundle) as server:
        assert server.predict(obs())["action"] == [1, 2, 3]


def test_a_policy_may_reuse_its_output_array(bundle):
    output = np.zeros((8, 3))
    with PolicyServer(lambda _: output, bundle) as server:
        server.predict(obs())
        output[:] = 9
        assert server.predict(obs())["action"] == [0, 0, 0]


def test_a_factory_runs_on_the_policys_thread(bundle):
    def factory(given):
        made_on = get_ident()
        return lambda _: [made_on == get_ident(), given is bundle, 0]

    with PolicyServer(factory, bundle, is_factory=True) as server:
        assert server.predict(obs())["action"] == [1, 1, 0]


def status_of(url, **options):
    try:
        with bare_client(url, **options) as ask:
            return ask({"type": "ping"})["type"]
    except InvalidStatus as error:
        return error.response.status_code


def test_web_pages_and_wrong_tokens_are_refused(bundle):
    def bearer(token):
        return {"additional_headers": {"Authorization": f"Bearer {token}"}}

    with running(echo, bundle) as server:
        assert server.url.startswith("ws://127.0.0.1:")
        assert status_of(server.url, origin=f"http://127.0.0.1:{server.port}") == 403
    with running(echo, bundle, token=f"{TOKEN}\n") as server:
        assert status_of(server.url) == status_of(server.url, **bearer(TOKEN[:-1])) == 401
        assert status_of(server.url, origin="null", **bearer(TOKEN)) == 403
        assert status_of(server.url, **bearer(TOKEN)) == "pong"
        assert status_of(server.url.replace("//", f"//me:{TOKEN}@")) == "pong"
        assert status_of(server.url.replace("//", "//me:wrong@")) == 401


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "192.0.2.1", "robot.invalid"])
def test_any_other_address_needs_a_token(bundle, host, monkeypatch):
    monkeypatch.setenv("OPENWAM_SERVE_TOKEN", " ")
    monkeypatch.delattr("socket.create_server")
    with PolicyServer(echo, bundle) as server:
        with pytest.raises(DatasetError, match="needs a token"):
            server.start(host)
        with pytest.raises(DatasetError, match="16 to 512"):
            server.start(host, token="short")


def test_the_limits_of_connections_and_messages(bundle):
    with running(echo, bundle, max_connections=1) as server:
        with bare_client(server.url) as ask:
            assert status_of(server.url) == 503
            with pytest.raises(ConnectionClosed):
                ask(" " * (MAX_MESSAGE_BYTES + 1))
        assert any(time.sleep(0.02) or status_of(server.url) == "pong" for _ in range(500))
        with pytest.raises(DatasetError, match="Cannot listen"):
            PolicyServer(echo, bundle).start(port=server.port)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inference_mode": "asynch"}, "Did you mean 'async'"),
        ({"inference_horizon": 0}, "inference_horizon"),
        ({"inference_delay_steps": 2}, "needs `inference_mode` async"),
        ({"max_connections": 0}, "1 or more"),
        ({"is_factory": True}, "cannot be called"),
    ],
)
def test_a_bad_option(bundle, options, message):
    with pytest.raises(DatasetError, match=message):
        PolicyServer(lambda _: None, bundle, **options)


def test_the_published_protocol_is_current():
    published = Path(__file__).parents[1] / "meta/protocol.schema.json"
    assert json.loads(published.read_text()) == protocol_schema(), "Run tools/write_schemas.py."
