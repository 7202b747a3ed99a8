using System.Text;
using CsCheck;

namespace TcpKv.Engine.Tests.Library;

public sealed class FramingTests
{
    private const string Seed = "0N0XIzNsQ0O2";

    [Fact]
    public void Length_prefixed_frames_survive_any_split() =>
        Gen.Select(Gen.Byte.Array[0, 255].Array[0, 30], Gen.Int[1, 4], Gen.Bool, Gen.Int[1, 3000]).Sample(
            (payloads, prefixBytes, littleEndian, pieceBytes) =>
            {
                byte[] padding = new byte[prefixBytes - 1];
                byte[] stream = [.. payloads.SelectMany(payload => littleEndian
                    ? (byte[])[(byte)payload.Length, .. padding, .. payload]
                    : [.. padding, (byte)payload.Length, .. payload])];
                var handler = new Prefixed(prefixBytes, littleEndian);
                Assert.Equal(stream, Feed(handler, stream, pieceBytes));
                Assert.Equal(payloads, handler.Frames);
            },
            seed: Seed, threads: 1);

    [Fact]
    public void Delimited_frames_survive_any_split() =>
        Gen.Select(Gen.String[Gen.Char["ab<"], 0, 400].Array[0, 30], Gen.Int[1, 3000]).Sample(
            (payloads, pieceBytes) =>
            {
                byte[] stream = Encoding.ASCII.GetBytes(string.Concat(payloads.Select(payload => payload + "<<>")));
                var handler = new Delimited("<<>"u8);
                Assert.Equal(stream, Feed(handler, stream, pieceBytes));
                Assert.Equal(payloads, handler.Frames);
            },
            seed: Seed, threads: 1);

    [Fact]
    public void Lines_may_end_in_CRLF() =>
        Assert.Equal("one\ntwo\n\n"u8, new TestConnection(new ScriptHandler(new ScriptState())).Receive("one\r\ntwo\n\r\n"u8));

    [Fact]
    public void A_declared_length_past_the_limit_is_refused_without_its_payload()
    {
        var connection = new TestConnection(new Prefixed(4, littleEndian: false));
        connection.Receive([0xFF, 0xFF, 0xFF, 0xFF]);
        Assert.Equal(CloseReason.FrameTooLarge, connection.CloseReason);
    }

    private static byte[] Feed(FrameHandler handler, byte[] stream, int pieceBytes)
    {
        var connection = new TestConnection(handler);
        return [.. stream.Chunk(pieceBytes).SelectMany(piece => connection.Receive(piece))];
    }

    private sealed class Prefixed(int prefixBytes, bool littleEndian) : FramedHandler(Framing.LengthField(prefixBytes, littleEndian))
    {
        public List<byte[]> Frames { get; } = [];

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            Frames.Add(payload.ToArray());
            WriteFrame(payload, ref outbox);
        }
    }

    private sealed class Delimited(ReadOnlySpan<byte> delimiter) : FramedHandler(Framing.Delimited(delimiter))
    {
        public List<string> Frames { get; } = [];

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            Frames.Add(Encoding.ASCII.GetString(payload));
            WriteFrame(payload, ref outbox);
        }
    }
}
