"""Where the files of a LeRobot dataset go, and how large they grow."""

FILES_PER_CHUNK = 1000
MAX_DATA_MB, MAX_VIDEO_MB = 100, 200  # lerobot's defaults.
DATA_PATHS = {
    "v3.0": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "v2.1": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
}
VIDEO_PATHS = {
    "v3.0": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    "v2.1": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}
EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"


def pointers(number: int) -> dict[str, int]:
    """What every template needs to name the file with this number."""
    chunk, file = divmod(number, FILES_PER_CHUNK)
    return {
        "chunk_index": chunk,
        "file_index": file,
        "episode_chunk": chunk,
        "episode_index": number,
    }
