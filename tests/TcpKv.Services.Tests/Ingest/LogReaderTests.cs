using System.Globalization;
using CsCheck;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

public class LogReaderTests
{
    private const string Seed = "0000000000000";
    private const int PerRun = 3;

    private static readonly Gen<int> AnyRunCount = Gen.Int[1, 6];

    [Fact]
    public void A_log_cut_anywhere_gives_its_whole_records_and_no_damage() =>
        Gen.Select(AnyRunCount, Gen.Int[0, 9999]).Sample(
            (runs, at) =>
            {
                int cut = at % (LogOf(runs).Length + 1);
                int wholeRuns = Enumerable.Range(1, runs).Count(count => LogOf(count).Length - LogRecord.HeaderSize <= cut);

                LogContent content = Logs.Read(LogOf(runs)[..cut]);

                Assert.Equal(Ids(0, wholeRuns * PerRun), content.Ids);
                Assert.All(content.Messages, message => Assert.Equal(PayloadOf(message.Id), message.Payload));
                Assert.Empty(content.Damage);
                Assert.Equal(cut, content.TailOffset + content.TailBytes);
            },
            seed: Seed, iter: 500);

    [Fact]
    public void A_changed_byte_is_reported_where_it_is_and_costs_only_its_record() =>
        Gen.Select(AnyRunCount, Gen.Int[0, 9999], Gen.Byte[1, 255]).Sample(
            (runs, at, change) =>
            {
                // The empty record that ends the last commit holds nothing, and is the one that may pass for a torn tail.
                byte[] log = LogOf(runs);
                int offset = LogHeader.Size + (at % (log.Length - LogHeader.Size - LogRecord.HeaderSize));
                log[offset] ^= change;

                LogContent content = Logs.Read(log);

                (long start, long length) = Assert.Single(content.Damage);
                Assert.InRange(offset, start, start + length - 1);
                int run = Enumerable.Range(1, runs).Count(count => LogOf(count).Length <= offset);
                bool isInCommitEnd = offset >= LogOf(run + 1).Length - LogRecord.HeaderSize;
                Assert.Equal(Ids(0, runs * PerRun).Where(id => isInCommitEnd || (int)id / PerRun != run), content.Ids);
                Assert.All(content.Messages, message => Assert.Equal(PayloadOf(message.Id), message.Payload));
            },
            seed: Seed, iter: 500);

    [Fact]
    public void Any_bytes_after_the_last_commit_are_a_torn_tail() =>
        Gen.OneOf(Gen.Byte.Array[1, 300], Gen.Const((byte)0).Array[1, 300]).Sample(
            junk =>
            {
                LogContent content = Logs.Read([.. LogOf(2), .. junk]);

                Assert.Equal(Ids(0, 2 * PerRun), content.Ids);
                Assert.Empty(content.Damage);
                Assert.Equal(junk.Length, content.TailBytes);
            },
            seed: Seed, iter: 300);

    [Fact]
    public void Any_changed_byte_of_the_header_refuses_the_file()
    {
        for (int offset = 0; offset < LogHeader.Size; offset++)
        {
            byte[] log = LogOf(1);
            log[offset] ^= 1;
            Assert.Throws<InvalidDataException>(() => Logs.Read(log));
        }
    }

    [Fact]
    public void A_record_larger_than_the_readers_buffer_is_read_whole()
    {
        byte[] payload = new byte[3 << 20];
        new Random(1).NextBytes(payload);

        LogContent content = Logs.Read(Logs.Of(Messages(0, 1), Message(1, payload), Messages(2, 1)));

        Assert.Equal(Ids(0, 3), content.Ids);
        Assert.True(payload.AsSpan().SequenceEqual(content.Messages[1].Payload));
    }

    [Fact]
    public void A_torn_payload_that_holds_another_log_is_still_a_torn_tail()
    {
        byte[] log = Logs.Of(Message(0, File.ReadAllBytes(Fixture)));

        LogContent content = Logs.Read(log[..^(LogRecord.HeaderSize + 1)]);

        Assert.Empty(content.Messages);
        Assert.Empty(content.Damage);
    }

    [Fact]
    public void Logs_joined_end_to_end_are_damage_and_not_a_tail_to_cut() =>
        Assert.Equal(LogOf(1).Length, Assert.Single(Logs.Read([.. LogOf(1), .. File.ReadAllBytes(Fixture)]).Damage).Offset);

    [Fact]
    public void A_log_of_version_1_stays_readable()
    {
        LogContent content = Logs.Read(Fixture);

        Assert.Equal([1, 2, ulong.MaxValue, 7], content.Ids);
        Assert.Equal(["48656C6C6F", "", "00FF0A", "7636"], content.Messages.Select(message => Convert.ToHexString(message.Payload)));
        Assert.Equal(["127.0.0.1:40001", "[::1]:40002"], content.Messages.Select(message => message.Sender.ToString()).Distinct());
        Assert.Equal("2026-12-26T01:38:45.5906790Z", content.Messages[0].ReceivedAt.ToString("O", CultureInfo.InvariantCulture));
        Assert.Empty(content.Damage);
        Assert.Equal(0, content.TailBytes);
    }

    private static string Fixture => Path.Combine(AppContext.BaseDirectory, "Ingest", "Fixtures", "version-1.log");

    private static byte[] LogOf(int runs) => Logs.Of(Enumerable.Range(0, runs).Select(run => Messages((ulong)(run * PerRun), PerRun)));
}
