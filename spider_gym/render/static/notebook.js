// The load handler of a notebook's iframe, so it runs in the notebook's page. A running Jupyter gets two keys from the
// player, and no others: Ctrl+S saves the notebook, and Escape gives the keyboard back to the cell.
const cell = this.closest(".jp-NotebookPanel .jp-Cell");
if (cell) {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = ({ data: { save, ctrlKey, metaKey, shiftKey } }) => {
    // Jupyter sees no click inside an iframe, and after a save it moves the keyboard to its active cell: make that ours.
    cell.focus({ preventScroll: true });
    if (!save || !(ctrlKey || metaKey)) return;
    const key = { key: "s", code: "KeyS", keyCode: 83, ctrlKey, metaKey, shiftKey };
    cell.dispatchEvent(new KeyboardEvent("keydown", { ...key, bubbles: true, cancelable: true }));
    this.focus({ preventScroll: true });
  };
  this.contentWindow.postMessage("notebook", "*", [port2]);
}
