// The visitor's key. Open tabs hand it to each other, so that it need not outlast them on disk.

// The path tells apart two services that a proxy serves from one origin.
const NAME = `markov-bandit-key ${new URL("..", import.meta.url).pathname}`;
const otherTabs = new BroadcastChannel(NAME);

export const accessKey = {
  get: () => sessionStorage.getItem(NAME),
  set: (key) => (key ? sessionStorage.setItem(NAME, key) : sessionStorage.removeItem(NAME)),
  /** Signs the other tabs in with this tab's key, or out if it has none. */
  share: () => otherTabs.postMessage({ key: accessKey.get() }),
  askOtherTabs: () => otherTabs.postMessage({ wanted: true }),
};

otherTabs.onmessage = ({ data }) => {
  if (data.wanted) {
    if (accessKey.get()) accessKey.share();
  } else if (data.key !== accessKey.get()) {
    accessKey.set(data.key);
    document.dispatchEvent(new Event("keychange"));
  }
};
