namespace TcpKv.Client.Tests.Manual;

/// <summary>Holds the manual to the rule under "Code in the manual" in its page on testing.</summary>
public sealed class CodeBlockTests
{
    /// <summary>This script finds its blocks by their marks, on any page.</summary>
    private const string ShellRunner = ".ci/check-manual";

    [Fact]
    public void Every_block_runs_in_CI_or_is_called_a_fragment()
    {
        string[] pages =
        [
            Path.Combine(CodeBlock.Repository, "README.md"),
            .. Directory.GetFiles(Path.Combine(CodeBlock.Repository, "docs"), "*.md", SearchOption.AllDirectories),
            .. Directory.GetDirectories(Path.Combine(CodeBlock.Repository, "src")).SelectMany(project => Directory.GetFiles(project, "README.md")),
        ];
        var blocks = pages.SelectMany(page => CodeBlock.In(CodeBlock.ReadFile(page)), (page, block) => (Page: page, Block: block)).ToList();

        string[] faults =
        [
            .. from found in blocks
               let fault = FindFault(Path.GetFileName(found.Page), found.Block)
               where fault is not null
               select $"{Path.GetRelativePath(CodeBlock.Repository, found.Page)}:{found.Block.LineNumber}: {fault}",
        ];

        Assert.NotEmpty(blocks);
        Assert.True(faults.Length == 0, string.Join('\n', faults));
    }

    [Theory]
    [InlineData("Run this:\n\n```sh\nls\n```")]
    [InlineData("A fragment was shown earlier.\n\nRun this:\n\n```sh\nls\n```")]
    [InlineData("This fragment:\n```sh\nls\n```\n```sh\nls\n```")]
    [InlineData("<!-- run by .ci/gone -->\n```sh\nls\n```")]
    [InlineData("<!-- run by .ci/get-runtime -->\n```sh\nnot a line of that script\n```")]
    public void Block_that_breaks_the_rule_is_found(string markdown) => Assert.NotNull(FindFault("page.md", CodeBlock.In(markdown).Last()));

    private static string? FindFault(string pageName, CodeBlock block)
    {
        if (block.Runner is not { } runner)
            return block.Introduction.Contains("fragment", StringComparison.OrdinalIgnoreCase) ? null : "nothing runs this block, and it isn't called a fragment";
        if (!File.Exists(Path.Combine(CodeBlock.Repository, runner))) return $"there is no {runner}";

        // A comment may name the page in a file that only has a copy of the block, and copies drift.
        string code = string.Join('\n', CodeBlock.ReadFile(runner).Split('\n').Where(line => line.TrimStart() is not (['#', ..] or ['/', '/', ..])));
        bool runsIt = runner == ShellRunner || code.Contains(pageName, StringComparison.Ordinal)
            || block.Lines.All(line => code.Contains(line, StringComparison.Ordinal));
        return runsIt ? null : $"{runner} neither reads this page nor has the block's lines";
    }
}
