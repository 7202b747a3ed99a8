using System.Text.RegularExpressions;

namespace TcpKv.Cli.Tests;

public sealed class LayerTests
{
    /// <summary>Each folder is a namespace, so another's types take a using directive or a qualified name.</summary>
    [Theory]
    [InlineData("Load", "Tls")]
    [InlineData("Reports", "")]
    [InlineData("Tls", "")]
    [InlineData("Hold", "Load Tls")]
    [InlineData("Record", "Load")]
    [InlineData("Compare", "Hold Load Reports Tls")]
    public void A_part_of_the_tool_uses_only_those_below_it(string part, string below)
    {
        string root = Path.Combine(Examples.Repository, "src", "TcpKv.Cli");
        string others = string.Join('|', ((string[])["Compare", "Hold", "Load", "Record", "Reports", "Tls"]).Except([part]));
        var mention = new Regex($@"\bCli\.(?<part>{others})\b|(?<![\w.])(?<part>{others})\.[A-Z]");

        var used = Directory.GetFiles(Path.Combine(root, part), "*.cs", SearchOption.AllDirectories)
            .SelectMany(file => mention.Matches(File.ReadAllText(file)))
            .Select(match => match.Groups["part"].Value);

        Assert.Equal(below, string.Join(' ', used.Distinct().Order()));
    }
}
