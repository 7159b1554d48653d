// The search reads a leading dash as "leave this word out", and fails on two. Readers mean an option, such as --quick.
const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message) {
  const isQuery = typeof message.data === "string";
  post.call(this, isQuery ? { ...message, data: message.data.replace(/(^|\s)--/g, "$1") } : message);
};
