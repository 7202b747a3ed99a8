using System.Text;
using CsCheck;
using TcpKv.Services.Heartbeat;
using static TcpKv.Services.Tests.Heartbeat.HeartbeatRequests;

namespace TcpKv.Services.Tests.Heartbeat;

public class RequestParserTests
{
    private const string Seed = "0000000000000";

    private static readonly Gen<int[]> Splits = Gen.Int[1, 40].Array[1, 20];

    public static TheoryData<string> AcceptedNames => [.. Accepted.Keys];

    public static TheoryData<string> RefusedNames => [.. Refused.Keys];

    [Theory, MemberData(nameof(AcceptedNames))]
    public void Accepts_whole_or_a_byte_at_a_time_and_stops_at_the_end_of(string name)
    {
        byte[] request = Encoding.UTF8.GetBytes(Accepted[name]);
        var expected = new Outcome(ParseResult.Complete, "1234", request.Length);

        Assert.Equal(expected, Parse([.. request, .. "next"u8], int.MaxValue));
        Assert.Equal(expected, Parse([.. request, .. "next"u8], 1));
        Assert.Equal(ParseResult.Incomplete, Parse(request[..^1], int.MaxValue).Result);
    }

    [Theory, MemberData(nameof(RefusedNames))]
    public void Refuses_without_waiting_for_more(string name)
    {
        byte[] request = Encoding.UTF8.GetBytes(Refused[name].Request);
        var expected = new Outcome(ParseResult.Refused, Encoding.UTF8.GetString(Refused[name].Refusal.Body));

        Assert.Equal(expected, Parse(request, int.MaxValue));
        Assert.Equal(expected, Parse(request, 1));
    }

    [Fact]
    public void Any_spelling_of_a_heartbeat_gives_its_id()
    {
        Gen<string> id = Gen.Char['!', '~'].Array[1, 128].Select(letters => new string(letters));
        Gen<string> blanks = Gen.OneOf("", " ", " \t ");
        Gen<string> lineEnd = Gen.OneOf("\r\n", "\n");
        Gen<string> name = Gen.Bool.Array[9].Select(upper => string.Concat("device-id".Select((letter, i) => upper[i] ? char.ToUpperInvariant(letter) : letter)));
        Gen<string[]> pieces = Gen.Char['\0', '~'].Array[1, 40].Select(letters => new string(letters)).Array[0, 5];

        Gen.Select(id, blanks, lineEnd, name, pieces, Gen.Bool, Splits).Sample(
            (id, blank, end, name, pieces, chunked, splits) =>
            {
                string body = chunked
                    ? $"Transfer-Encoding:{blank}chunked{end}{end}{string.Concat(pieces.Select(piece => $"{piece.Length:x}{end}{piece}{end}"))}0{end}{end}"
                    : $"Content-Length:{blank}{pieces.Sum(piece => piece.Length)}{blank}{end}{end}{string.Concat(pieces)}";
                byte[] request = Encoding.ASCII.GetBytes($"POST /x HTTP/1.1{end}{name}:{blank}{id}{blank}{end}{body}");
                Assert.Equal(new Outcome(ParseResult.Complete, id, request.Length), Parse(request, splits));
            },
            seed: Seed, iter: 1000, threads: 1);
    }

    [Fact]
    public void A_damaged_request_has_the_same_outcome_however_it_is_split()
    {
        string[] samples = [.. Accepted.Values.Concat(Refused.Values.Select(refused => refused.Request)).Where(request => request.Length < 300)];
        Gen<byte> damage = Gen.OneOf(Gen.Byte, Gen.OneOf("\r\n :;,0f"u8.ToArray()));

        Gen.Select(Gen.OneOf(samples), Gen.Select(Gen.Int[0, 300], damage).Array[0, 3], Splits).Sample(
            (sample, changes, splits) =>
            {
                byte[] request = Encoding.UTF8.GetBytes(sample);
                foreach ((int place, byte replacement) in changes)
                    request[place % request.Length] = replacement;
                Assert.Equal(Parse(request, int.MaxValue), Parse(request, splits));
            },
            seed: Seed, iter: 5000, threads: 1);
    }

    [Fact]
    public void An_unfinished_line_is_not_searched_twice()
    {
        var parser = new RequestParser(MaxHeadBytes);
        parser.Parse("PUT /abcdef"u8, out _, out _);

        // A parser that went over the first bytes again would find the line end that now lies among them.
        Assert.Equal(ParseResult.Incomplete, parser.Parse("PUT /a\ncdefg"u8, out int used, out _));
        Assert.Equal(0, used);
    }

    [Fact]
    public void A_100_is_owed_once_when_the_head_has_been_accepted()
    {
        byte[] request = Encoding.ASCII.GetBytes(Beat + "Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n{}");

        Assert.Equal(0, Parse(request[..^3], 1).Continues);
        Assert.Equal(1, Parse(request[..^2], 1).Continues);
        Assert.Equal(1, Parse(request, 1).Continues);
        Assert.Equal(1, Parse(request, int.MaxValue).Continues);
    }

    /// <summary>Feeds the parser as the engine does, in pieces whose sizes repeat.</summary>
    private static Outcome Parse(byte[] bytes, params int[] pieceSizes)
    {
        var parser = new RequestParser(MaxHeadBytes);
        int start = 0;
        int continues = 0;
        for (int piece = 0, end = 0; end < bytes.Length; piece++)
        {
            end += Math.Min(pieceSizes[piece % pieceSizes.Length], bytes.Length - end);
            ParseResult result = parser.Parse(bytes.AsSpan(start..end), out int used, out bool owesContinue);
            start += used;
            continues += owesContinue ? 1 : 0;
            if (result == ParseResult.Complete)
                return new Outcome(result, Encoding.ASCII.GetString(parser.Head.DeviceId), start, continues);
            if (result == ParseResult.Refused)
                return new Outcome(result, Encoding.UTF8.GetString(parser.Refusal!.Body), Continues: continues);
        }

        return new Outcome(ParseResult.Incomplete, "", start, continues);
    }

    private sealed record Outcome(ParseResult Result, string IdOrCause, int UsedBytes = 0, int Continues = 0);
}
