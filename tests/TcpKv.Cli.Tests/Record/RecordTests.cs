using System.Collections.Concurrent;
using System.Net;
using System.Text;
using System.Text.RegularExpressions;
using TcpKv.Cli.Load.Scripts;
using TcpKv.Cli.Record;
using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.Record;

public sealed class RecordTests
{
    [Fact]
    public void A_server_that_is_not_there_is_named_and_no_file_is_written()
    {
        using var record = new ToolRun($"record --Port 0 --To unix:FOLDER/none --Output FOLDER/s.json");
        IPEndPoint relay = RelayOf(record);

        using var client = new Peer(relay);

        record.Expect(ExitCodes.Failure, "Can't connect to unix:");
        Assert.Empty(Directory.GetFiles(record.Folder));
    }

    [Fact]
    public void What_was_recorded_before_the_server_went_is_written()
    {
        using var server = new FakeServer(_ => [(byte)'b']);
        using var record = new ToolRun($"record --Port 0 --To 127.0.0.1:{server.Port} --Output FOLDER/s.json --KeepGoing");
        IPEndPoint relay = RelayOf(record);
        using var first = new Peer(relay);
        first.Send([(byte)'a']);
        first.Receive(1);

        server.StopListening();
        using var second = new Peer(relay);

        record.Expect(ExitCodes.Success, "Can't connect", "1 to repeat");
    }

    [Fact]
    public void A_greeting_and_a_login_open_and_what_varied_is_left_open()
    {
        ScriptDraft draft = Draft(serverCloses: true, "", "hi\n", "AUTH é\n", "OK\n", "INCR a\n", ":9\r\n", "INCR a\n", ":10\r\n", "GET {key}\n", "\"\n", "QUIT\n", "BYE\n");

        Assert.EndsWith("""
            {
              "version": 1,
              "connect": [
                { "expect": "hi\n" },
                { "send": "AUTH é\n", "expect": "OK\n" }
              ],
              "requests": [
                { "weight": 2, "send": "INCR a\n", "expect": ":", "until": "\n" },
                { "sendHex": "47 45 54 20 7b 6b 65 79 7d 0a", "expect": "\"\n" }
              ]
            }

            """, draft.ToJson());
        Assert.Equal(2, new Script("s", draft.ToJson()).Requests.Length);
        Assert.Contains(draft.Notes, note => note.Contains("closed after \"QUIT", StringComparison.Ordinal));
    }

    [Theory, InlineData("\u0016\u0003\u0001", "x", "TLS"), InlineData("fire and forget", "", "got no reply")]
    public void What_no_script_could_repeat_is_refused(string send, string reply, string expected) =>
        Assert.Contains(expected, Assert.Throws<CliException>(() => Draft(serverCloses: false, send, reply)).Message);

    [Theory]
    [InlineData("100-continue", "POST / HTTP/1.1\r\nexpect: 100-continue\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n", "{}", "HTTP/1.1 204 No Content\r\n\r\n")]
    [InlineData("status of the reply", "GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 204 No\r\nA: b\r\n\r\n", "GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 304 Same\r\nA: b\r\n\r\n")]
    [InlineData("closes the connection", "GET / HTTP/1.1\r\n\r\n", "HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\n!")]
    [InlineData("can't express", "next", "\u0001\u0002", "next", "\u0001\u0003\u0004")]
    public void What_will_not_replay_is_a_problem(string expected, params string[] said) =>
        Assert.Contains(expected, Assert.Single(Draft(serverCloses: false, said).Problems));

    [Fact]
    public void A_reply_that_was_seen_once_is_doubted()
    {
        Assert.Contains(Draft(serverCloses: false, "time\n", "12:00\n").Notes, note => note.Contains("only once", StringComparison.Ordinal));
        Assert.Empty(Draft(serverCloses: false, "ping\n", "pong\n", "ping\n", "pong\n").Notes);
    }

    [Fact]
    public void A_script_that_will_not_replay_fails_the_command_and_replaces_a_file_that_others_could_read()
    {
        using var server = new FakeServer(_ => "HTTP/1.1 100 Continue\r\n\r\n"u8.ToArray());
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("s.json"), "");
        using var record = new ToolRun($"record --Port 0 --To 127.0.0.1:{server.Port} --Output {folder.File("s.json")}");
        IPEndPoint relay = RelayOf(record);

        using (var client = new Peer(relay))
        {
            client.Send("POST / HTTP/1.1\r\nExpect: 100-continue\r\n\r\n"u8);
            client.Receive(25);
        }

        record.Interrupt();

        record.Expect(ExitCodes.Failure, "won't replay", "Use --Url");
        if (!OperatingSystem.IsWindows())
            Assert.Equal(UnixFileMode.UserRead | UnixFileMode.UserWrite, File.GetUnixFileMode(folder.File("s.json")));
    }

    [Theory]
    [InlineData("2 to connect", false, "AUTH ann\n", "AUTH 7f3a\n", "GET a\n", "GET b\n")]
    [InlineData("1 to connect", false, "login ann\n", "login 7f3a\n")]
    [InlineData("3 to connect", false, "\0\0\0\tuser", "p\0\0\07SCRAM-SHA-256\0n,,r=1", "p\0\0\0lc=biws", "Q\0\0\0\rselect 1", "Q\0\0\0\rselect 1")]
    [InlineData("0 to connect", true, "SET a 1\n", "SET b 2\n", "GET a\n", "GET b\n")]
    [InlineData("0 to connect", false, "AUTH ann\n", "AUTH ann\n", "GET a\n")]
    [InlineData("0 to connect", false, "AUTH ann\n", "GET a\n", "AUTH bob\n", "GET a\n")]
    public void Steps_that_start_alike_open_a_connection_only_if_they_are_a_login(string summary, bool isDoubted, params string[] sent)
    {
        ScriptDraft draft = Draft(serverCloses: false, [.. sent.SelectMany(send => (string[])[send, "ok\n"])]);

        Assert.StartsWith(summary, draft.Summary);
        Assert.Equal(isDoubted, draft.Notes.Any(note => note.Contains("If they are a login", StringComparison.Ordinal)));
    }

    [Theory]
    [InlineData(true, "", ExitCodes.Failure, "HELLO HELLO2 GET GET HELLO")]
    [InlineData(true, "", ExitCodes.Failure, "HELLO AUTH GET GET HELLO")]
    [InlineData(false, "", ExitCodes.Success, "HELLO AUTH GET GET HELLO AUTH")]
    [InlineData(true, "--NoReplay", ExitCodes.Success, "HELLO AUTH GET GET")]
    public void A_login_is_tried_again_and_fails_the_command_if_its_challenge_changes(bool changes, string flags, int status, string received)
    {
        var seen = new ConcurrentQueue<string>();
        using var server = new FakeServer(request =>
        {
            seen.Enqueue(Encoding.UTF8.GetString(request));
            return Encoding.UTF8.GetBytes(request[0] == 'H' && changes ? $"{seen.Count}" : "1");
        });
        using var record = new ToolRun($"record --Port 0 --To 127.0.0.1:{server.Port} --Output FOLDER/s.json --KeepGoing {flags}");
        IPEndPoint relay = RelayOf(record);
        using (var client = new Peer(relay))
        {
            foreach (string request in received.Split(' ')[..4])
            {
                client.Send(Encoding.UTF8.GetBytes(request));
                client.Receive(1);
            }
        }

        record.Interrupt();

        record.Expect(status, status == ExitCodes.Success ? "2 to connect" : "connect[0] expected \"1\" and got \"5\"");
        Assert.Equal(received, string.Join(' ', seen));
        Assert.True(File.Exists($"{record.Folder}/s.json"));
    }

    /// <summary>Waits until the command listens, and gives where.</summary>
    internal static IPEndPoint RelayOf(ToolRun record)
    {
        record.WaitFor("Ctrl+C");
        return IPEndPoint.Parse(Regex.Match(record.Output, @"Relaying (\S+)").Groups[1].Value);
    }

    /// <summary>The client and the server alternate, the client first.</summary>
    private static ScriptDraft Draft(bool serverCloses, params string[] said)
    {
        var transcript = new Transcript();
        foreach ((int index, string text) in said.Index())
            transcript.Add(Encoding.UTF8.GetBytes(text), isFromServer: index % 2 == 1);
        transcript.RecordClose(serverCloses);
        return new ScriptDraft([transcript], unique: null);
    }
}
