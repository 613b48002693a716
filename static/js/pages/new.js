import { find } from "heatmap/lib/dom.js";
import { startChatEditor } from "heatmap/pages/chat-editor.js";
import { startPromptBox } from "heatmap/pages/prompt-box.js";

startChatEditor(/** @type {HTMLFormElement} */ (find("#trace-form")));
startPromptBox();
