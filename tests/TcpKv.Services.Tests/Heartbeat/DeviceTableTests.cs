using System.Text;
using TcpKv.Services.Heartbeat;

namespace TcpKv.Services.Tests.Heartbeat;

public class DeviceTableTests
{
    private static readonly TimeSpan OfflineAfter = TimeSpan.FromSeconds(90);

    private readonly TwoClocks _time = new();

    [Fact]
    public void A_device_goes_offline_by_silence_and_not_by_a_change_of_the_wall_clock()
    {
        var devices = new DeviceTable(10, OfflineAfter, _time);
        DateTime seen = _time.Wall.UtcDateTime;
        devices.TryRecord("a"u8);

        _time.Wall += TimeSpan.FromDays(1);
        _time.Advance(OfflineAfter - TimeSpan.FromTicks(1));
        Assert.Equal(new Device("a", seen, Online: true), devices.Find("a"u8));

        _time.Wall -= TimeSpan.FromDays(2);
        _time.Advance(TimeSpan.FromTicks(1));
        Assert.Equal(new Device("a", seen, Online: false), devices.Find("a"u8));

        devices.TryRecord("a"u8);
        Assert.Equal(new Device("a", _time.Wall.UtcDateTime, Online: true), devices.Find("a"u8));
    }

    [Fact]
    public void Exactly_MaxDevices_of_the_longest_ids_get_in_and_forgetting_one_makes_room()
    {
        const int MaxDevices = 200_000;
        var devices = new DeviceTable(MaxDevices, OfflineAfter, _time);
        static byte[] LongId(int number) => Encoding.ASCII.GetBytes($"{number}".PadRight(DeviceTable.MaxIdBytes, 'x'));

        // Neighbouring steps race to add the same device.
        Parallel.For(0, 2 * (MaxDevices + 1000), step => devices.TryRecord(LongId(step / 2)));

        Assert.Equal((MaxDevices, 0), devices.CountByStatus());
        Assert.False(devices.Forget("new"u8));
        Assert.False(devices.TryRecord("new"u8));
        Assert.True(devices.Forget(LongId(0)));
        Assert.True(devices.TryRecord("new"u8));
        Assert.False(devices.TryRecord(LongId(0)));
    }

    [Theory]
    [InlineData(7)]
    [InlineData(1000)]
    public async Task Pages_list_each_lasting_device_once_while_others_come_and_go(int limit)
    {
        var devices = new DeviceTable(100_000, OfflineAfter, _time);
        string[] silent = [.. Enumerable.Range(0, 3000).Select(number => $"silent-{number}").Order()];
        foreach (string id in silent)
            devices.TryRecord(Encoding.ASCII.GetBytes(id));
        _time.Advance(OfflineAfter);

        List<string> listed = [];
        int others = 0;
        for (ulong? next = 0; next is { } start;)
        {
            DevicePage page = await devices.ListAsync(online: false, start, limit, CancellationToken.None);
            Assert.Equal(Math.Min(limit, silent.Length - listed.Count), page.Devices.Count);
            listed.AddRange(page.Devices.Select(device => device.Id));
            next = page.Next;

            for (int i = 0; i < 10 * limit; i++)
                devices.TryRecord(Encoding.ASCII.GetBytes($"other-{others++}"));
            devices.Forget(Encoding.ASCII.GetBytes($"other-{others / 2}"));
        }

        Assert.Equal(silent, listed.Order());
    }
}
