// The visitor's key. Open tabs hand it to each other, so that it need not outlast them on disk.

// The path tells apart two services that a proxy serves from one origin.
const NAME = `markov-bandit-key ${new URL("..", import.meta.url).pathname}`;
const otherTabs = new BroadcastChannel(NAME);

// A tab that is away on another page hears no message, and keeps its session storage. So sign-outs
// are counted on disk, and a key is good only until the next.
const SIGN_OUTS = `${NAME} sign-outs`;
const signOuts = () => Number(localStorage.getItem(SIGN_OUTS));

export const accessKey = {
  get() {
    if (Number(sessionStorage.getItem(SIGN_OUTS)) !== signOuts()) sessionStorage.removeItem(NAME);
    return sessionStorage.getItem(NAME);
  },
  set(key) {
    if (key) sessionStorage.setItem(NAME, key);
    else sessionStorage.removeItem(NAME);
    sessionStorage.setItem(SIGN_OUTS, signOuts());
  },
  signOut: () => localStorage.setItem(SIGN_OUTS, signOuts() + 1),
  /** Signs the other tabs in with this tab's key, or out if it has none. */
  share: () => otherTabs.postMessage({ key: accessKey.get() }),
  askOtherTabs: () => otherTabs.postMessage({ wanted: true }),
};

otherTabs.onmessage = ({ data }) => {
  if (data.wanted) {
    if (accessKey.get()) accessKey.share();
  } else if (!data.key || data.key !== accessKey.get()) {
    accessKey.set(data.key);
    document.dispatchEvent(new Event("keychange"));
  }
};
