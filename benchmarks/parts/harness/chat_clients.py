"""Asks one problem through LangChain and LiteLLM, whole and streamed. Prints whether each got a boxed answer."""

import json
import sys

import litellm
from langchain_openai import ChatOpenAI

url, question, picture = sys.argv[1:]
content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": question}]
messages = [{"role": "user", "content": content}]
chain = ChatOpenAI(base_url=url, api_key="none", model="toy", temperature=0)
options = {"model": "openai/toy", "api_base": url, "api_key": "none", "messages": messages, "temperature": 0}
replies = {
    "langchain": chain.invoke(messages).content,
    "langchain streamed": "".join(chunk.content for chunk in chain.stream(messages)),
    "litellm": litellm.completion(**options).choices[0].message.content,
    "litellm streamed": "".join(c.choices[0].delta.content or "" for c in litellm.completion(**options, stream=True)),
}
print(json.dumps({name: "\\boxed" in reply and reply == replies["langchain"] for name, reply in replies.items()}))
