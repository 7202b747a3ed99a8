using TcpKv.AspNetCore.Dispatching;

namespace TcpKv.AspNetCore.Tests.Dispatching;

public sealed class CallProfileTests
{
    [Fact]
    public void One_slow_call_among_fast_ones_moves_nothing_and_is_forgotten()
    {
        var profile = new CallProfile();
        for (int round = 0; round < 3; round++)
        {
            profile.Suspect();
            Assert.False(profile.RecordSlow());
            Assert.False(profile.UsesPool);
            for (int call = 0; call < CallProfile.CallsOfALongWatch; call++) profile.RecordFast();
            Assert.False(profile.IsMeasured);
        }
    }

    [Fact]
    public void Hand_overs_that_a_busy_host_causes_cost_a_few_calls_each_and_never_more()
    {
        var profile = new CallProfile();
        for (int round = 0; round < 20; round++)
        {
            profile.Quarantine();
            Assert.Equal(CallProfile.MeasuredCalls, FastCallsUntilBack(profile));
        }
    }

    [Fact]
    public void Each_relapse_doubles_the_stay_up_to_a_bound()
    {
        var profile = new CallProfile();
        int[] stays = [.. Enumerable.Range(0, 8).Select(_ => Relapse())];

        Assert.Equal([32, 64, 128, 256, 512, 1024, 1024, 1024], stays);

        int Relapse()
        {
            profile.Quarantine();
            Assert.True(profile.RecordSlow());
            return FastCallsUntilBack(profile);
        }
    }

    [Fact]
    public void One_slow_call_in_fifty_is_found()
    {
        var profile = new CallProfile();
        for (int call = 1; call <= 1000 && !profile.UsesPool; call++)
        {
            if (call % 50 != 0 && profile.IsMeasured) profile.RecordFast();
            else if (call % 50 == 0 && profile.IsMeasured) profile.RecordSlow();
            else if (call % 50 == 0) profile.Suspect();
        }
        Assert.True(profile.UsesPool);
    }

    private static int FastCallsUntilBack(CallProfile profile)
    {
        int calls = 0;
        for (; profile.UsesPool; calls++) profile.RecordFast();
        return calls;
    }
}
