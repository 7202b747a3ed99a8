using System.Buffers;
using System.Text;
using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Scripts;

namespace TcpKv.Cli.Tests.Load;

public sealed class ScriptTests
{
    [Theory, InlineData(1), InlineData(7), InlineData(1000)]
    public void Replies_are_matched_however_they_are_cut(int cut)
    {
        var conversation = Converse("""
            { "connect": [ { "expect": "HI\n" }, { "send": "I AM {connection} {x}\n" }, { "sendHex": "01 {connection}", "expectHex": "02 ??" } ],
              "requests": [ { "send": "GET {key}\n", "expect": "VALUE {key} ", "until": "END\n" } ], }
            """);
        var output = new ArrayBufferWriter<byte>();
        var tally = new Tally();

        Feed(conversation, "HI\n", cut, tally);
        conversation.WriteConnectSteps(output);
        Assert.Equal("I AM 00000042 {x}\n\u000100000042", Encoding.ASCII.GetString(output.WrittenSpan));
        Feed(conversation, "\u0002?", cut, tally);
        Assert.True(conversation.HasFinishedConnectSteps);

        output.Clear();
        conversation.WriteRequests(output, 3, dueAt: 0);
        string[] requests = Encoding.ASCII.GetString(output.WrittenSpan).Split('\n', StringSplitOptions.RemoveEmptyEntries);
        Feed(conversation, string.Concat(requests.Select(request => $"VALUE {request[4..]} EN END END\n")), cut, tally);

        Assert.Equal((3, 0), (tally.Answered, conversation.InFlight));
    }

    [Fact]
    public void A_wrong_reply_is_shown_beside_the_expected_bytes_with_its_step()
    {
        var conversation = Converse("""{ "requests": [ { "weight": 0, "send": "a", "expect": "b" }, { "sendHex": "00", "expectHex": "78 ?? 01" } ] }""");
        conversation.WriteRequests(new ArrayBufferWriter<byte>(), 1, dueAt: 0);

        var error = Assert.Throws<ReplyException>(() => Feed(conversation, "xy\u0002", 10, new Tally()));

        Assert.Equal("requests[1] expected 78 ?? 01 and got 78 79 02", error.Message);
    }

    [Fact]
    public void Steps_are_drawn_by_weight()
    {
        var script = new Script("s", """{ "requests": [ { "weight": 9, "send": "a", "expect": "a" }, { "send": "b", "expect": "b" } ] }""");
        var random = new Random(1);

        Assert.InRange(Enumerable.Range(0, 10_000).Count(_ => script.Draw(random).Name == "requests[1]"), 900, 1100);
    }

    [Theory]
    [InlineData("", "it is empty")]
    [InlineData("{ \"requests\": [ }", "line 1, column 17")]
    [InlineData("""{ "version": 2 }""", "its version is 2")]
    [InlineData("""{ "connect": [] }""", "at least one step")]
    [InlineData("""{ "requests": [ { "send": "a", "expct": "b" } ] }""", "Did you mean expect?")]
    [InlineData("""{ "requests": [ { "send": "a" } ] }""", "requests[0] needs expect")]
    [InlineData("""{ "requests": [ { "send": "a", "sendHex": "61", "expect": "b" } ] }""", "both send and sendHex")]
    [InlineData("""{ "requests": [ { "sendHex": "0x61", "expect": "b" } ] }""", "requests[0].sendHex: it needs pairs")]
    [InlineData("""{ "requests": [ { "sendHex": "??", "expect": "b" } ] }""", "every byte must be given")]
    [InlineData("""{ "requests": [ { "send": 1, "expect": "b" } ] }""", "must be text")]
    [InlineData("""{ "requests": [ { "send": "a", "expect": "b", "weight": -1 } ] }""", "weight must be")]
    public void A_broken_script_is_refused_with_the_place(string text, string expected)
    {
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("s.json"), text, new UTF8Encoding(encoderShouldEmitUTF8Identifier: true));

        using var run = new ToolRun($"load --Port 1 --Script {folder.File("s.json")}");

        run.Expect(ExitCodes.Usage, "s.json", expected);
    }

    [Fact]
    public void A_connect_step_that_gets_no_reply_is_named()
    {
        using var server = new FakeServer(_ => []);
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("s.json"), """{ "connect": [ { "expect": "a greeting" } ], "requests": [ { "send": "a", "expect": "b" } ] }""");

        using var run = new ToolRun($"load --Port {server.Port} --Script {folder.File("s.json")} --TimeoutSeconds 0.5 --Connections 2");

        run.Expect(ExitCodes.Failure, "connect[0] didn't get all that it expects");
    }

    private static Conversation Converse(string script)
    {
        var workload = new Workload { Protocol = LoadProtocol.Script, Script = new Script("s", script), FirstConnection = 40 };
        return Conversation.For(workload, new KeySpace(workload), connection: 2);
    }

    /// <summary>What the conversation leaves comes again with the next chunk, as the loop does it.</summary>
    internal static void Feed(Conversation conversation, string bytes, int cut, Tally tally)
    {
        byte[] left = [];
        foreach (byte[] chunk in Encoding.ASCII.GetBytes(bytes).Chunk(cut))
        {
            left = [.. left, .. chunk];
            left = left[conversation.ReadReplies(left, now: 0, tally)..];
        }
        Assert.Empty(left);
    }
}
