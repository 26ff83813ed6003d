"""Use the server on the given loopback port through redisvl, Redis OM, LangChain and LangGraph."""

# The frameworks are installed only for the run, so the type checker cannot see them.
# mypy: disable-error-code="import-not-found, misc, call-arg"

import operator
import sys
import zlib
from typing import Annotated, TypedDict

from langchain_core.embeddings import Embeddings
from langchain_redis import RedisChatMessageHistory, RedisVectorStore
from langgraph.checkpoint.redis import RedisSaver
from langgraph.graph import START, StateGraph
from redis_om import Field, JsonModel, Migrator, get_redis_connection
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.extensions.router import Route, SemanticRouter
from redisvl.query.filter import Tag
from redisvl.utils.vectorize import CustomVectorizer

URL = f"redis://127.0.0.1:{int(sys.argv[1])}"


def embed(text: str) -> list[float]:
    """Count words in place of a model, so that texts with the same words lie close together."""
    vector = [0.0] * 256
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


def redisvl_caches_and_routes() -> None:
    vectorizer = CustomVectorizer(embed)
    cache = SemanticCache("answers", vectorizer=vectorizer, distance_threshold=0.2, ttl=1000, redis_url=URL)
    cache.store("what is the capital of France", "Paris")
    assert [hit["response"] for hit in cache.check("what is the capital city of France")] == ["Paris"]
    assert cache.check("how tall is Everest") == []

    routes = [Route(name="billing", references=["refund my order"]), Route(name="access", references=["lost password"])]
    router = SemanticRouter("desk", routes, vectorizer=vectorizer, redis_url=URL)
    assert router("please refund my order").name == "billing"
    assert router("nice weather today").name is None


def redis_om_finds_models() -> None:
    class Person(JsonModel, index=True):
        name: str = Field(index=True)
        age: int = Field(index=True, sortable=True)
        about: str = Field(index=True, full_text_search=True)

        class Meta:
            database = get_redis_connection(url=URL)

    Migrator(conn=Person.db()).run()
    ann = Person(name="Ann", age=41, about="runs a bakery").save()
    Person(name="Bob", age=29, about="likes running").save()
    Person(name="Cy", age=35, about="paints").save()
    assert [person.name for person in Person.find(Person.about % "run").sort_by("age").all()] == ["Bob", "Ann"]
    ann.update(age=30)
    assert [person.name for person in Person.find((Person.age > 29) & (Person.name != "Cy")).all()] == ["Ann"]


class WordCounts(Embeddings):
    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [embed(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return embed(text)


def langchain_retrieves() -> None:
    schema = [{"name": "kind", "type": "tag"}]
    store = RedisVectorStore(WordCounts(), index_name="notes", metadata_schema=schema, redis_url=URL)
    texts = ["cats chase mice", "dogs chase cats and cars", "bread needs yeast"]
    store.add_texts(texts, [{"kind": "cat"}, {"kind": "dog"}, {"kind": "food"}])
    assert [found.page_content for found in store.similarity_search("cats chase", k=2)] == texts[:2]
    assert store.similarity_search("cats chase", k=1, filter=Tag("kind") == "dog")[0].page_content == texts[1]

    history = RedisChatMessageHistory("visit-1", redis_url=URL)
    history.add_user_message("hello")
    history.add_ai_message("good day")
    assert [message.content for message in history.messages] == ["hello", "good day"]


class State(TypedDict):
    said: Annotated[list[str], operator.add]


def langgraph_resumes() -> None:
    builder = StateGraph(State).add_node("echo", lambda state: {"said": [state["said"][-1].upper()]})
    builder.add_edge(START, "echo")
    thread = {"configurable": {"thread_id": "one"}}
    for word in ("a", "b"):
        with RedisSaver.from_conn_string(URL) as saver:
            saver.setup()
            graph = builder.compile(checkpointer=saver)
            result = graph.invoke({"said": [word]}, thread)
            steps = [state.metadata["step"] for state in graph.get_state_history(thread)]
    assert result["said"] == ["a", "A", "b", "B"]
    assert steps == [4, 3, 2, 1, 0, -1]


if __name__ == "__main__":
    redisvl_caches_and_routes()
    redis_om_finds_models()
    langchain_retrieves()
    langgraph_resumes()
