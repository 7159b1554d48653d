// The search fails on an option such as --quick, and takes a short name such as mu for the start of any longer word.
// A leading + asks it for exactly that word.
const exact = (query) => query.replace(/(^|\s)--(?=\w)/g, "$1+").replace(/^\w\w$/, "+$&");

const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message) {
  post.call(this, typeof message.data === "string" ? { ...message, data: exact(message.data) } : message);
};
