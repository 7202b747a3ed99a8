using System.Text.RegularExpressions;

namespace TcpKv.Client.Tests.Manual;

/// <summary>Plays the exchange of bytes that each protocol's page shows.</summary>
public sealed partial class ProtocolPageTests
{
    [GeneratedRegex(@"^(client|server)((?: +[0-9a-f]{2}\b)+)")]
    private static partial Regex Turn { get; }

    [Theory]
    [InlineData("kv.md", "KV")]
    [InlineData("cotcp.md", "CoTCP")]
    [InlineData("ingest.md", "Ingest")]
    public void Server_answers_as_the_page_says(string page, string port)
    {
        using var server = TestServer.Start(Contenders.Auto, "--CoTcpPort", "0", "--IngestPort", "0", "--DiscardIngest", "true");
        using var peer = new Peer(server.EndPoint(port));
        CodeBlock exchange = Assert.Single(CodeBlock.In(CodeBlock.ReadFile($"docs/protocols/{page}")), block => block.Lines.All(Turn.IsMatch));

        // The client's lines leave in one send, or a busy machine could acknowledge two ingest messages apart.
        List<byte> unsent = [];
        foreach (Match turn in exchange.Lines.Select(line => Turn.Match(line)))
        {
            byte[] bytes = Convert.FromHexString(turn.Groups[2].Value.Replace(" ", "", StringComparison.Ordinal));
            if (turn.Groups[1].Value == "client")
            {
                unsent.AddRange(bytes);
                continue;
            }

            peer.Send([.. unsent]);
            unsent.Clear();
            Assert.Equal(bytes, peer.Receive(bytes.Length));
        }
        Assert.Empty(unsent);
    }
}
