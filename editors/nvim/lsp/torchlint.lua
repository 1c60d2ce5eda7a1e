---@type vim.lsp.Config
return {
  cmd = { "torchlint", "server" },
  filetypes = { "python" },
  root_markers = { "torchlint.toml", "pyproject.toml", "setup.py", ".git" },
}
