using TcpKv.Engine;
using TcpKv.Engine.Testing;

namespace TcpKv.Fuzz;

/// <summary>The library's own parsers, each beside a slow one that sees the whole input at once.</summary>
internal static class SessionTargets
{
    private const int MaxFrameBytes = 64;
    private const int MaxNoiseBytes = 100;
    private const int MaxCopyBytes = 200;

    // Not a field: traced code can't run before the fuzzer has started.
    private static Framing Tracker => Framing.LengthField(1, header: [0x78, 0x78], trailer: [0x0D, 0x0A]).SkipNoise(MaxNoiseBytes);

    public static Target Noise { get; } = new(
        input => AssertEverySplitGives(FindTrackerFrames(input), input, found => new Frames(found)),
        () => [[0, 0x78, 0x78, 1, 5, 0x0D, 0x0A, 0x78, 0x78, 0x78, 0, 0x0D, 0x0A], [0x78, 0x78, 5, 0x78, 0x78, 0, 0x0D, 0x0A, 1, 1]]);

    /// <summary>The first byte gives the delimiter's length and overlap, and the delimiter follows it.</summary>
    public static Target Copy { get; } = new(
        input =>
        {
            int length = input.Length == 0 ? 1 : 1 + (input[0] % 8);
            if (input.Length <= length) return;

            (byte[] delimiter, byte[] stream, int overlap) = (input[1..(1 + length)], input[(1 + length)..], input[0] / 8 % length);
            AssertEverySplitGives(Split(stream, delimiter, overlap), stream, found => new Copies(delimiter, overlap, found));
        },
        () => [[20, .. "\r\n.\r\n.\r\none\r\n.two\r\n.\r\n"u8], [2, .. "aabaaabxaab"u8]]);

    private static void AssertEverySplitGives(List<byte[]> expected, byte[] stream, Func<List<byte[]>, FrameHandler> createHandler)
    {
        foreach (int pieceBytes in new[] { 1 + stream.Length, 1 + (stream.Length % 7) })
        {
            List<byte[]> found = [];
            var connection = new TestConnection(createHandler(found), new() { MaxFrameBytes = MaxFrameBytes });
            foreach (byte[] piece in stream.Chunk(pieceBytes)) connection.Receive(piece);
            connection.ReceiveEnd();

            Assert.Equal(expected, found);
            Assert.Null(connection.Failure);
            Assert.True(connection.IsClosed && !connection.WasReset, "The connection didn't close in order.");
        }
    }

    private static List<byte[]> FindTrackerFrames(ReadOnlySpan<byte> rest)
    {
        List<byte[]> frames = [];
        for (int noise = 0; rest.Length >= 3 && noise <= MaxNoiseBytes;)
        {
            int length = 5 + rest[2];
            bool mayBeFrame = rest is [0x78, 0x78, ..] && length <= MaxFrameBytes;
            if (mayBeFrame && length > rest.Length) break;

            bool isFrame = mayBeFrame && rest[..length] is [.., 0x0D, 0x0A];
            if (isFrame) frames.Add(rest[3..(length - 2)].ToArray());
            noise = isFrame ? 0 : noise + 1;
            rest = rest[(isFrame ? length : 1)..];
        }
        return frames;
    }

    private static List<byte[]> Split(ReadOnlySpan<byte> rest, ReadOnlySpan<byte> delimiter, int overlap)
    {
        List<byte[]> parts = [];
        while ((rest.StartsWith(delimiter[overlap..]) ? -overlap : rest.IndexOf(delimiter) is >= 0 and var at ? at : int.MaxValue) is <= MaxCopyBytes and var end)
        {
            parts.Add(rest[..Math.Max(0, end)].ToArray());
            rest = rest[(end + delimiter.Length)..];
        }
        return parts;
    }

    private sealed class Frames(List<byte[]> found) : FramedHandler(Tracker)
    {
        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => found.Add(payload.ToArray());
    }

    private sealed class Copies(byte[] delimiter, int overlap, List<byte[]> found) : AsyncFrameHandler(Framing.Lines)
    {
        protected override async ValueTask OnConnectAsync(Session session)
        {
            while (true)
            {
                using var part = new MemoryStream();
                await session.CopyUntilAsync(part, delimiter, MaxCopyBytes, overlap);
                found.Add(part.ToArray());
            }
        }

        protected override ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session) =>
            throw new InvalidOperationException("Input that a copy should have had was read as a frame.");
    }
}
