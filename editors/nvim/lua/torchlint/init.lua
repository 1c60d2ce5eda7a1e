local M = {}

---@class torchlint.Options
---@field cmd? string[] Starts the server. The default is `{ "torchlint", "server" }`.
---@field inline_messages? boolean Show each finding at the end of its line. The default is true.
---@field shape_hints? boolean Show shapes as inlay hints. The default is true.

--- Enables the server, with the two displays that Neovim leaves off by default.
---@param options? torchlint.Options
function M.setup(options)
  options = options or {}
  if vim.fn.has("nvim-0.11") == 0 then
    vim.notify("torchlint needs Neovim 0.11 or later", vim.log.levels.ERROR)
    return
  end
  vim.lsp.config("torchlint", {
    cmd = options.cmd,
    init_options = { shapeHints = options.shape_hints ~= false },
    on_attach = function(client, buffer)
      local display = vim.diagnostic.config()
      local is_shown_already = display.virtual_text or display.virtual_lines
      if options.inline_messages ~= false and not is_shown_already then
        vim.diagnostic.config({ virtual_text = true }, vim.lsp.diagnostic.get_namespace(client.id))
      end
      if options.shape_hints ~= false then
        vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
      end
    end,
  })
  vim.lsp.enable("torchlint")
end

return M
